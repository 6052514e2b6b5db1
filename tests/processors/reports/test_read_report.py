"""The reports here were written for these tests and are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ardswatch.processors.errors import InputError
from ardswatch.processors.reports import LONGEST_REPORT_CHARACTERS, read_report

PRESENT = """
The bilateral opacities are unlikely to have changed.
Bilateral opacities, separate from the effusions.
Bilateral opacities are distinct from atelectasis.
Opacities in the lower lobes.
Ground-glass opacities involve the upper lobes and the right middle lobe.
CT: Geographic ground-glass attenuation involving all lobes.
Nothing new beyond the known bilateral opacities.
No findings besides the bilateral infiltrates.
Apart from bilateral infiltrates, no abnormality.
Bibasilar opacities are unlikely to be atelectasis.
Given the normal heart size, the bilateral opacities suggest ARDS.
No effusion is seen beneath the bilateral consolidations.
No pneumothorax despite extensive bilateral consolidation.
A small pneumothorax could be obscured by the diffuse bilateral opacities.
Effusions cannot be excluded given the bilateral consolidation.
Minimal clearing of bilateral infiltrates.
Gradual resolution of bilateral opacities, with mild residua.
Further clearing of pulmonary edema, now mild.
Continued clearing of the bilateral opacities.
No evidence of improvement in bilateral opacities.
No radiographic improvement of ARDS.
No real change in the bilateral opacities.
No major interval change in the appearance of bilateral infiltrates.
No gross change in pulmonary edema.
No convincing change in bilateral consolidation.
No further improvement in pulmonary edema.
There has been no further clearing of bilateral opacities.
No definite improvement in diffuse opacities.
No substantial difference in the bilateral opacities.
BL infiltrates
The lungs are diffusely opaque.
Both lungs are hazy.
Little if any change in the bilateral opacities.
The small effusions do not explain the bilateral opacities.
Bilateral opacities are present and pneumothorax is doubtful.
Bilateral opacities with sparing of the left lung apex.
Bilateral opacities persist, and any effusion, if present, is small.
Bilateral consolidation and little if any effusion.
Bilateral opacities with effusion, if any, small.
Small effusions are not the cause of the bilateral opacities.
Bilateral opacities, the cause of which is unknown.
Lack of interval change in the bilateral opacities.
Lack of improvement in the bilateral opacities.
Consolidation in both right and left lungs.
Both the right and the left lung show consolidation.
Opacities in both the right and left lower lobes.
No doubt there are bilateral infiltrates.
No change in bilateral opacities or effusions.
Increased densities in both lungs.
White lungs.
Bilateral opacities with relative sparing of the left apex.
Widespread consolidation sparing the apices.
Right lower lobe consolidation; the left lung is involved too.
Right lung consolidation, and the left lung is also affected.
The opacity has resolved at the right apex and persists at both bases.
Opacities not only in the right lung but also in the left.
No pneumothorax, bilateral opacities have returned.
Bilateral opacities have recurred.
The lungs were clear yesterday; there are now bilateral opacities.
Bilateral opacities, too diffuse to be explained by atelectasis.
Not only the right but also the left lung shows consolidation.
Recurrent bilateral airspace opacities.
Pulmonary edema had resolved on the prior study but has reaccumulated.
Bilateral infiltrates, which had resolved, have returned.
The bilateral opacities had cleared but have now recurred.
Four-quadrant alveolar infiltrates.
Bilat. ground glass opacities and crazy paving.
Rt. upper lobe and lt. lower lobe consolidation.
Contusions in both lungs, evolving.
Right lung opacities have increased while those on the left are unchanged.
Bilateral peribronchovascular thickening and patchy consolidations.
Pan-lobar consolidation.
Bilateral opacites consistent with multifocal pnuemonia.
Bilatral infiltates.
The right lung is almost completely opacified, as is the left.
Dense right-sided consolidation with milder changes on the left.
Bilateral lung disease has progressed.
Diffuse lung injury pattern.
Recurrence of the bilateral infiltrates that had previously resolved.
Bilateral aspiration changes.
Bilateral opacities in this patient with sepsis.
Resolution of effusions, but not of the bilateral opacities.
Bilateral opacities haven't resolved.
Diffuse bilateral airspace opacities, compatible with ARDS.
No improvement in bilateral infiltrates.
No significant interval change in the bilateral opacities.
There has been no change in diffuse bilateral airspace disease.
No pneumothorax, persistent bilateral opacities.
No pneumothorax, bilateral opacities.
No pneumothorax or effusion, bilateral airspace opacities are unchanged.
No effusion, diffuse bilateral opacities, ET tube 4 cm above carina, no pneumothorax or fracture.
No pneumothorax but there are patchy opacities in both lungs.
No pleural effusion and persistent bilateral consolidations.
Bilateral opacities without effusion.
Bilateral opacities have not resolved.
Bilateral opacities have not improved.
Bilateral opacities have partially resolved.
Near-complete resolution of the bilateral opacities, with some residual disease.
Interval improvement in bilateral opacities.
Slightly improved aeration with persistent bibasilar consolidation.
Bilateral opacities persist and the left effusion has resolved.
Bilateral opacities, the pneumothorax has resolved.
The pneumothorax has resolved and bilateral opacities persist.
Resolved pneumothorax, worsening bilateral infiltrates.
Interval resolution of the right pneumothorax with unchanged diffuse opacities.
Interval removal of the chest tube. Opacities throughout both lungs.
Right lower lobe consolidation. Patchy opacity in the left upper lobe.
There is consolidation in the right lung. Similar changes are seen on the left.
Dense right upper lobe consolidation. The left lung is similarly affected.
Retrocardiac consolidation and right perihilar airspace opacity.
RLL and LLL infiltrates.
Right and left lower lobe consolidations.
Right middle lobe and lingular airspace disease.
Opacities in the right apex and left base.
Airspace opacities, right greater than left.
Airspace opacities, R>L.
Left greater than right basilar opacities.
b/l infiltrates
BILATERAL GROUND-GLASS OPACITIES WITH CRAZY PAVING.
Widespread air-space shadowing in both lungs.
Moderate pulmonary edema.
Pulmonary oedema and a small left effusion.
Small left effusion with worsening pulmonary edema.
Findings consistent with ARDS.
No pneumothorax. Findings are consistent with ARDS.
Left effusion. Findings are consistent with ARDS.
Non-cardiogenic pulmonary edema.
Bilateral effusions and bilateral airspace opacities.
Bilateral pleural effusions with adjacent consolidation.
Consolidation and effusions at both bases.
Bilateral opacities, which may represent edema, pneumonia or ARDS.
Bilateral opacities could reflect atelectasis or pneumonia.
Bilateral opacities; superimposed pneumonia cannot be excluded.
Bilateral opacities, pneumonia cannot be excluded.
Bilateral opacities are not explained by effusions or atelectasis.
Bilateral opacities, more than can be explained by atelectasis.
Diffuse bilateral opacities and likely small effusions.
Diffuse bilateral opacities with possible small effusions.
Diffuse bilateral opacities, probable small left effusion.
Complete white-out of both lungs.
Worsening opacification of both hemithoraces with air bronchograms.
Right lung consolidation has spread to involve the left lower lobe.
No new consolidation. Bilateral opacities are stable.
Bilateral opacities are no worse.
Bilateral opacities are not significantly different from the prior study.
No interval worsening of the bilateral opacities.
The lungs show diffuse hazy opacities.
Lungs are diffusely opacified.
Bilateral patchy and nodular opacities.
Multifocal pneumonia involving the right upper and left lower lobes.
Compared with the prior study, in which the lungs were clear, there are new bilateral opacities.
ETT in place. Heart size normal with diffuse bilateral infiltrates.
Bilateral lower lobe consolidation, not present on the prior study.
New bilateral opacities, not seen previously.
Interval worsening of diffuse, bilateral, patchy airspace opacities.
There is no pneumothorax; however, extensive bilateral consolidation is again noted.
Lines and tubes are unchanged in position with no change in appearance of the widespread parenchymal opacities.
As compared to the previous radiograph, there is no relevant change. Bilateral parenchymal opacities are constant.
Bilateral infiltrates show no improvement.
Bilateral infiltrates: no change.
No clearing of bilateral infiltrates.
Failure of the bilateral opacities to resolve.
The right lung remains densely consolidated, and there is new patchy disease in the left lung.
Opacity at the right base is unchanged. New opacity has developed at the left base.
Airspace disease involves all five lobes.
Dependent consolidation in both lower lobes with anterior ground-glass attenuation.
No evidence of pulmonary embolism. Extensive bilateral GGO.
Neither effusion nor pneumothorax, but diffuse alveolar infiltrates.
No cardiomegaly or effusions to explain the bilateral opacities.
No pneumothorax is seen and the bilateral opacities are unchanged.
There is no effusion associated with the bilateral opacities.
Bilateral opacities that are not due to atelectasis.
Bilateral airspace opacities and small effusions, consistent with pulmonary edema.
Diffuse bilateral opacities with small effusions, likely with atelectasis.
Bilateral airspace opacities with associated effusions likely reflecting atelectasis and pneumonia.
While the left opacity has improved, the right opacity has worsened.
Bilateral opacities have not cleared despite diuresis.
Bilateral consolidations have only minimally resolved.
Bilateral opacities have somewhat cleared.
The effusions have resolved, but bilateral infiltrates remain.
Extubated. Following removal of the ET tube bilateral opacities are worse.
Status post removal of right chest tube, bilateral opacities.
Right-sided consolidation and left-sided ground-glass opacity.
Fluffy alveolar shadows in both lung fields.
Increased density throughout both lungs.
Patchy consolidation in the right mid and lower zones and left lower zone.
Right upper, right lower, and left lower lobe opacities.
Bilateral opacities are likely infectious, with small effusions.
Bilateral opacities are seen, no effusion is seen.
Bilateral opacities noted, pneumothorax not seen.
Bilateral opacities and no effusion.
Diffuse alveolar hemorrhage.
Bilateral opacities with air bronchograms, possibly with a left effusion.
Diffuse bilateral opacities, consistent with ARDS rather than edema.
Diffuse opacities, worst in the right lower lobe.
Pulmonary edema, more pronounced on the right.
Bilateral opacities consistent with drug toxicity, and small effusions.
Bilateral opacities unchanged from prior with small effusions.
Bilateral opacities, likely unchanged, with small effusions.
Bilateral opacities consistent with pneumonia in this intubated patient.
Right lower lobe opacity, likely pneumonia, and left basilar consolidation.
"""
ABSENT = """
This excludes pulmonary edema.
Disappearance of the bilateral infiltrates.
Complete regression of the bilateral infiltrates.
Pulmonary edema has completely regressed.
Pulmonary edema has subsided completely.
Pulmonary edema is not a feature.
Cannot see any pulmonary edema.
Nil consolidation or oedema.
Neg for pulm edema.
Infiltration of the mediastinal fat bilaterally.
Good opacification of both main pulmonary arteries.
Increased density over both lower chests from breast tissue.
Two lobes of the right lung are consolidated.
Opacities in the upper and lower lobes of the left lung.
Opacities in the right upper and middle lobes.
Bibasilar opacities reflect low lung volumes.
Bibasilar opacities are secondary to poor inspiration.
Bibasilar opacities are atelectatic.
Veil-like opacities at both bases from pleural fluid.
Bibasilar opacities correspond to effusions on the recent CT.
No abnormal increase of density or consolidation in both lungs.
No acute changes in the lungs to suggest edema.
No focal increase in opacity in either lung.
No pneumothorax or change in the clear lungs.
Right-sided aortic arch and left basilar opacity.
Bilateral linear opacities of atelectasis.
Bilateral hilar opacities represent lymph nodes.
Diffuse haziness due to motion.
Apparent bilateral haziness is due to underpenetration.
Bilateral opacities on the previous film were artifactual.
The previously described bilateral opacities are not reproduced.
Consolidation in both upper and lower lobes on the right.
Early ARDS may be radiographically occult. The lungs are clear.
Lack of bilateral infiltrates.
Low suspicion for bilateral pneumonia.
Pulmonary edema is not favored; right lower lobe pneumonia.
Pulmonary edema is doubtful.
Doubt pulmonary edema.
Findings argue against pulmonary edema.
Patient is s/p ARDS in 2019. Clear lungs.
Prior ARDS. The lungs are clear.
Bilateral nipple shadows.
Bilateral layering effusions cause hazy opacity over both lungs.
Left basilar opacity, likely both atelectasis and pneumonia.
Both consolidation and effusion are present on the left.
Consolidation in both the right middle lobe and the right lower lobe.
Opacity in both the right upper and right lower lobes.
Gallbladder wall edema and periportal edema.
Diffuse anasarca and mesenteric edema.
Diffuse haziness of the abdomen suggests ascites. Lungs clear.
Asymmetric right-sided reexpansion edema.
Right lung consolidation sparing the left lung.
Status post bilateral lung transplantation with right basilar consolidation.
Right lower lobe opacity in a patient after bilateral lung transplant.
Right lower lobe opacity, status post left upper lobe resection.
Right lower lobe opacity and left lung transplant.
The opacities have resolved, but the lungs are stable.
The opacities have resolved and the lungs are improved.
Right lower lobe consolidation; the left lung is not involved.
Left basilar opacity, and the right lung is well expanded.
Right lower lobe consolidation, and both lungs are well expanded.
The right opacity has resolved and both bases are sharp.
No infiltrate, lungs are hyperlucent.
Consolidation has resolved and the lungs are low in volume.
Pulmonary edema has cleared and the lungs appear better.
No consolidation, and both lungs are well inflated.
The bilateral opacities have resolved and both lungs are fully inflated.
The bilateral opacities have resolved and the lungs are well expanded.
Bilateral opacities have cleared and have returned to baseline.
Bilateral opacities have resolved and the lungs have returned to baseline.
Pulmonary edema has resolved and the heart size has returned to normal.
No pulmonary edema; the left effusion, which was drained, has reaccumulated.
No bilateral opacities, and the effusion had cleared but has recurred.
The bilateral opacities had cleared but have recurred on the right.
Bilateral opacities have resolved, but fever has returned.
Bilateral opacities have resolved, but the pneumothorax has recurred.
Yesterday's radiograph showed bilateral opacities. Today the lungs are clear.
Bilateral opacities resolved, without recurrence.
Previously seen bilateral opacities have resolved and have not recurred.
If there is concern for bilateral pneumonia, consider CT. Lungs are clear.
Right upper lobe pneumonia; both lungs are otherwise clear.
Both lungs are well expanded with a focal opacity in the lingula.
Patient with ARDS, tube check. Lungs are clear.
CT could exclude bilateral pneumonia. No opacity today.
Bilateral chest wall contusions.
Bilateral bullous lung disease.
Ipsilateral opacities on the lateral view.
There isn't any bilateral consolidation.
The lungs are clear.
No focal consolidation, pleural effusion or pneumothorax.
No effusion, bilateral infiltrates, or pneumothorax.
No evidence of pulmonary edema or bilateral opacities.
There is no bilateral airspace disease to suggest ARDS.
Both lungs are clear of infiltrates.
The lungs are clear bilaterally without consolidation.
Negative for pulmonary edema.
No active pulmonary edema or lobar pneumonia.
The bilateral opacities have resolved.
Bilateral opacities now resolved.
Bilateral opacities and effusions have completely cleared.
Interval resolution of bilateral infiltrates.
Resolved pulmonary edema.
Previously seen bilateral opacities are no longer seen.
The bilateral opacities, seen on the prior study, have resolved.
Opacities in the right and left lung have resolved.
Bilateral infiltrates are not seen.
Pulmonary edema: none.
Pulmonary edema: No.
Right lower lobe consolidation. The left lung is clear.
Right lower lobe consolidation, left lung clear.
Right lower lobe consolidation. The left lower lobe opacity has resolved.
Right lower lobe consolidation. No opacity on the left.
The opacity has cleared on the left but persists on the right.
Bilateral opacities have resolved on the left and persist on the right.
Previously bilateral opacities are now confined to the right lower lobe.
Right basilar opacity with a left PICC.
Right basilar opacity and left shoulder arthroplasty.
Left-sided central line with right lower lobe pneumonia.
Right lower lobe pneumonia and a left pleural effusion.
Left lower lobe consolidation with bilateral effusions.
Bilateral effusions and retrocardiac opacity.
Bilateral chest tubes and right lung consolidation.
Right upper lobe consolidation. Left basilar atelectasis.
Right middle and lower lobes show consolidation.
Consolidation of the right upper and lower lobes.
Diffuse opacity throughout the right lung.
Multifocal pneumonia in the left lung.
Complete opacification of the left hemithorax with mediastinal shift to the right.
Right-sided re-expansion pulmonary edema.
Unilateral pulmonary edema.
Bilateral pleural effusions.
Bibasilar atelectasis.
Moderate bilateral effusions with adjacent compressive atelectasis.
Bilateral lower lobe collapse.
Innumerable bilateral pulmonary nodules.
Bilateral nodular opacities consistent with metastases.
Bibasilar opacities are due to layering effusions and atelectasis.
Bibasilar opacities represent atelectasis rather than pneumonia.
Bilateral opacities fully explained by pleural effusions.
Bilateral pneumothoraces.
Bilateral chest wall edema and subcutaneous emphysema.
Cardiomegaly and vascular congestion without overt edema.
Evaluate for bilateral infiltrates. Lungs are clear.
History of ARDS. The lungs are now clear.
Endotracheal tube ends 4 cm above the carina.
Right lower lobe opacity, which may represent asymmetric edema or pneumonia.
Right lower lobe pneumonia. No findings of ARDS.
ARDS is unlikely.
The prior study showed bilateral opacities. Today the lungs are clear.
No new or persistent opacities in either lung.
No bilateral opacities; there is a single focal opacity in the right lower lobe.
Right lung opacity. The left lung is free of disease.
Right lower lobe opacity; lungs otherwise clear.
Right lower lobe consolidation, the lungs are otherwise clear.
Low lung volumes in both lungs with right basilar opacity.
The lungs are hyperinflated with a focal opacity in the lingula.
Lungs: right lower lobe consolidation.
Lungs demonstrate a focal opacity.
Opacity in the left lower lobe, none on the right.
Left lung consolidation without involvement of the right lung.
The previously described bilateral opacities are no longer present.
Bilateral opacities seen on 3/4 have since cleared.
Complete interval clearing of bilateral airspace disease.
There has been resolution of the previously noted diffuse, bilateral opacities.
No focal, diffuse, or bilateral opacities.
No consolidation, edema, effusion.
Nothing to suggest pulmonary edema.
Right lower lobe pneumonia with parapneumonic effusion; trace left effusion.
Bilateral hilar lymphadenopathy.
Bilateral layering effusions causing hazy opacification of both lower zones.
Bilateral hazy opacities from layering effusions.
Large bilateral effusions account for the bibasilar opacities.
Large right effusion with right lower lobe collapse and consolidation. Left lung is clear.
Opacity in the right lung on both frontal and lateral views.
Right lower lobe opacity may represent both atelectasis and pneumonia.
Bilateral calcified pleural plaques. Left apical opacity.
There is no longer any pulmonary edema.
Pulmonary edema is not present.
Lungs do not show consolidation or edema.
Previous bilateral opacities: resolved.
Bilateral opacities (resolved).
Right IJ line and left chest tube in place, left basilar opacity.
Left lower lobe opacity, right hemidiaphragm elevated.
Left base opacity with elevation of the right hemidiaphragm and right lung volume loss.
Diffuse right lung opacity, worst at the base.
Opacities most pronounced at the right base.
"""
UNCERTAIN = """
Bibasilar opacities are hard to distinguish from atelectasis.
Indeterminate for pulmonary edema.
Pulmonary edema cannot be confirmed.
Underlying bilateral consolidation could be hidden.
I am not sure if there are bilateral infiltrates.
Difficult to tell whether there is pulmonary edema.
Bilateral pneumonia remains in the differential.
No gross change.
Pulmonary edema, if any, is minimal.
Pulmonary edema, if present, is mild.
Bilateral lower lobe aspiration.
Cannot exclude bilateral pneumonia.
Bilateral pneumonia cannot be excluded.
Early bilateral infiltrates are not excluded.
Possible bilateral infiltrates.
Questionable faint opacities in both lungs.
There may be mild pulmonary edema.
Bilateral infiltrates?
Findings are concerning for developing ARDS.
Bibasilar atelectasis versus pneumonia.
Bibasilar atelectasis/infiltrate.
Bibasilar atelectasis vs. pneumonia.
Bibasilar atelectasis. Superimposed pneumonia is not excluded.
Bibasilar atelectasis, although superimposed pneumonia cannot be excluded.
Bibasilar atelectasis; underlying consolidation is not excluded.
Bibasilar opacities, likely atelectasis.
Bibasilar opacities may represent atelectasis.
Bibasilar opacities. These most likely reflect effusions and atelectasis.
Right lower lobe consolidation. Possible left basilar infiltrate.
Right lower lobe consolidation with possible early involvement of the left base.
Multifocal pneumonia.
Tubes are in place. No significant interval change.
No new opacities.
Nondiagnostic study because of motion.
The lungs are not included in the field of view.
Bilateral opacities cannot be entirely ruled out.
It is unclear whether there are bilateral infiltrates.
Can't rule out early ARDS.
Subtle bibasilar opacities may be present.
Equivocal bilateral haziness.
Bilateral infiltrates are suspected.
Possible mild interstitial edema.
Hazy bilateral opacities may be due to overlying soft tissue.
Underlying bilateral consolidation would be difficult to exclude in this setting.
Bilateral effusions, underlying consolidation not excluded.
Left pneumonia. Right basilar opacity, probably atelectasis.
Bibasilar opacities likely atelectasis.
Bibasilar opacities which are probably atelectatic.
"""
CASES = [
    (text, verdict)
    for verdict, texts in (("present", PRESENT), ("absent", ABSENT), ("uncertain", UNCERTAIN))
    for text in texts.strip().splitlines()
]


@pytest.mark.parametrize(("text", "verdict"), CASES)
def test_verdict(text, verdict):
    assert read_report(text).bilateral == verdict
    assert read_report(f"INDICATION: ARDS, bilateral infiltrates.\r\n\r\nFINDINGS: {text.upper()}").bilateral == verdict


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Clinical history: ARDS. Bilateral infiltrates yesterday.\nImpression: Clear lungs.", "absent"),
        ("REASON FOR EXAM\nBilateral pneumonia\n\nFINDINGS\nLungs are clear.", "absent"),
        ("COMPARISON: Yesterday, with bilateral opacities.\nFINDINGS: Clear.", "absent"),
        ("Indication - pulmonary edema\nFindings - Clear lungs", "absent"),
        ("HISTORY: Hypoxia.\n\nBilateral opacities.\n\nIMPRESSION: As above.", "present"),
        ("CHEST RADIOGRAPH\nHISTORY: Hypoxia.\nBilateral opacities.", "present"),
        ("HISTORY: Fever\nCOMPARISON: none\nBilateral infiltrates.\nIMPRESSION: See above", "present"),
        ("History: ARDS. Lungs are clear.", "absent"),
        ("Portable chest exam: bilateral opacities.", "present"),
        ("FINDINGS: Clear lungs.\nRECOMMENDATION: CT for bilateral pneumonia.", "absent"),
        ("FINDINGS:\nRight lung: Patchy consolidation.\nLeft lung: Basal consolidation.", "present"),
        ("FINDINGS:\nRight lung:\nPatchy consolidation.\nLeft lung:\nBasal consolidation.", "present"),
        ("FINDINGS:\nRight lung: Consolidation.\nLeft lung: Clear.", "absent"),
        ("Lungs: Focal consolidation.\nPleura: Bilateral effusions.", "absent"),
        ("No pneumothorax\nBilateral opacities\nNo effusion", "present"),
        ("- no pneumothorax\n- bilateral opacities", "present"),
        ("no pneumothorax\nbilateral opacities", "present"),
        ("There is no evidence of\nbilateral opacities.", "absent"),
        ("THE DIFFUSE BILATERAL OPACITIES THAT WERE DESCRIBED ON THE PRIOR\nSTUDY HAVE RESOLVED.", "absent"),
        ("IMPRESSION: 1. No pneumothorax 2. Bilateral opacities", "present"),
        ("IMPRESSION: Bilateral opacities.\nADDENDUM: On review there are no bilateral opacities.", "absent"),
        ("IMPRESSION: Bilateral opacities.\nADDENDUM: Discussed with the team.", "present"),
        ("FINDINGS: Bibasilar opacities, likely atelectasis.\nIMPRESSION: Bibasilar opacities.", "uncertain"),
        ("FINDINGS: Hazy opacities at both bases.\nIMPRESSION: Bibasilar opacities are due to effusions.", "absent"),
        ("FINDINGS: Diffuse bilateral opacities. Bibasilar opacities reflect atelectasis.", "present"),
        ("", "uncertain"),
    ],
)
def test_sections_and_layout(text, verdict):
    assert read_report(text).bilateral == verdict


def test_evidence_is_the_deciding_sentence_or_one_for_each_side():
    assert read_report("ETT is 4.5 cm high. Bilateral opacities. No effusion.").evidence == "Bilateral opacities."
    assert read_report("Left infiltrate. No effusion. Right opacity.").evidence == "Left infiltrate. Right opacity."
    assert read_report("Heart is fine. No consolidation.").evidence == "No consolidation."


def test_cardiac_hints_are_only_those_not_denied():
    assert read_report("Kerley B lines and cardiomegaly. No CHF.").cardiac_hint == "kerley b lines, cardiomegaly"
    assert read_report("INDICATION: CHF. FINDINGS: Non-cardiogenic edema. No cardiomegaly.").cardiac_hint == ""


def test_concepts_mark_negation_and_both_sides():
    concepts = read_report("Bilateral effusions. No pneumothorax. Evaluate for pneumonia.").concepts
    assert concepts == ("bilateral effusion", "effusion", "no pneumothorax")


@given(st.lists(st.sampled_from([word for text, _ in CASES for word in text.split()] + ["\n", "HISTORY:"])))
def test_any_jumble_of_its_words_is_read(words):
    report = read_report(" ".join(words))
    assert report.evidence or report.bilateral != "present"


@pytest.mark.timeout(30)
@pytest.mark.parametrize("piece", ["no left opacity, ", "opacity likely ", " ", "\n", "History: ", "This. ", "a"])
def test_the_longest_report_is_read_and_a_longer_one_refused(piece):
    text = piece * (LONGEST_REPORT_CHARACTERS // len(piece))
    assert read_report(text).bilateral != "present"
    with pytest.raises(InputError, match="longer than"):
        read_report(text + piece)
