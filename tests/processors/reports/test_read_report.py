"""The reports here were written for these tests and are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ardswatch.processors.errors import InputError
from ardswatch.processors.reports import LONGEST_REPORT_CHARACTERS, read_report

PRESENT = """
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
"""
ABSENT = """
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
"""
UNCERTAIN = """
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
