"""The phrases that the report reader knows. The longest phrase wins, so `no change` is not `no`.

Phrases are separated by commas. `(a|b)` offers a choice, and `(a|)` makes `a` optional.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from enum import IntEnum, auto
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple


class Kind(IntEnum):
    OPACITY = auto()  # a finding in the lung, on the side that the report names
    BOTH_LUNGS = auto()  # an opacity that is in both lungs unless a side is named
    EXCLUDED = auto()  # effusion, collapse or nodules, which Berlin does not count
    CAUSE = auto()  # another explanation for an opacity
    CARDIAC = auto()
    OTHER = auto()
    NORMAL = auto()

    LEFT = auto()
    RIGHT = auto()
    BOTH = auto()
    WIDESPREAD = auto()  # both sides, unless one is named
    SCATTERED = auto()  # perhaps both sides
    FOCAL = auto()
    MOSTLY = auto()  # the side that follows is the worse of two
    PLACE = auto()
    ONLY = auto()  # the side that follows replaces any named before

    NO = auto()
    GONE = auto()  # negates what stands before it
    RESOLVED = auto()  # negates what follows at once, or else what stands before it
    BACK = auto()  # undoes what was said to have gone
    NO_NEW = auto()  # says nothing of what was there already
    MAYBE = auto()
    MAYBE_AFTER = auto()
    LIKELY = auto()
    QUESTION = auto()  # what follows is asked about, or is in the past
    UNCHANGED = auto()
    CHANGE = auto()  # takes up a `no` that stands a few words before it
    UNSEEN = auto()
    AFFIRMS = auto()
    VERB = auto()
    NOTHING = auto()  # a word that the lexicon lacks, or a phrase that only looks like a cue
    FILLER = auto()  # may stand in a phrase that names nothing but a side

    EXPLAINS = auto()
    CAUSES = auto()
    COMMA = auto()
    AND = auto()
    OR = auto()
    WITH = auto()
    BUT = auto()


class Cue(NamedTuple):
    kind: Kind
    concept: str
    words: str


OUTSIDE_LUNGS = "outside the lungs"
_FINDINGS = {
    Kind.OPACITY: {
        "opacity": """opacit(y|ies), opacification(s|), opacified, (is|are) (diffusely |)(hazy|opaque),
            haziness, haze, white out, whiteout, shadow(ing|s),
            (patchy|multifocal) disease, increased (density|densities|attenuation),
            (patchy|hazy|fluffy|streaky|parenchymal|pulmonary|lung|alveolar|confluent|ill defined) densit(y|ies),
            (bibasilar|basilar|perihilar|interstitial|airspace) densit(y|ies), b lines,
            (patchy|hazy|airspace|alveolar|interstitial|reticular|linear|confluent) (and |)nodular opacities""",
        "airspace disease": """(air space|airspace|alveolar|parenchymal) (disease|process|filling|abnormality),
            (air space|airspace|alveolar|parenchymal) (abnormalities|changes|pattern), lung disease,
            aspiration (changes|pattern), changes of aspiration""",
        "infiltrate": "infiltrat(e|es|ion|ions|ive)",
        "consolidation": "consolidat(ion|ions|ive|ed)",
        "ground glass": "ground glass, groundglass, ggo(s|), crazy paving",
        "pneumonia": "(broncho|)pneumonia(s|), pneumonitis, pna",
        "alveolar hemorrhage": "(alveolar|pulmonary) h(a|)emorrhage",
        "contusion": "contusion(s|)",
        "re-expansion edema": "(re expansion|reexpansion) (pulmonary |)(o|)edema",
        "similar": """(similar|milder|lesser|less severe|less marked) (changes|findings|change|process|disease),
            (similarly|also|is|are) (affected|involved), involvement""",
    },
    Kind.BOTH_LUNGS: {
        "edema": "edema, oedema",
        "ards": """ards, (acute|adult) respiratory distress syndrome, diffuse alveolar damage, lung injury,
            white lungs""",
    },
    Kind.EXCLUDED: {
        "atelectasis": """atelecta(sis|ses|tic), collapse(d|), volume loss, hypoventilat(ion|ory), crowding,
            atelectatic (opacity|opacities|changes), (opacity|opacities) of atelectasis""",
        "effusion": "effusion(s|), pleural fluid, h(a|)emothora(x|ces), empyema, pleural (opacity|opacities)",
        "nodule": """nodule(s|), mass(es|), granuloma(s|ta|), metasta(sis|ses), metastatic disease,
            (nodular|round|rounded|calcified|calcific) (pulmonary |)(opacity|opacities|density|densities)""",
    },
    Kind.CAUSE: {
        "aspiration": "aspiration",
        "infection": "infection(s|), infectious, inflammatory, inflammation, covid",
        "hemorrhage": "h(a|)emorrhage",
        "scarring": "scar(s|ring|), fibro(sis|tic)",
        "interstitial disease": """interstitial (lung |)disease, ild,
            (chronic|obstructive|restrictive|granulomatous|bullous|cystic|fibrotic|underlying) lung disease""",
        "bronchial thickening": "(peribronchial|peribronchovascular|bronchial wall) (thickening|cuffing)",
        "interstitial markings": "interstitial (markings|prominence|thickening|pattern), septal thickening",
        "bronchiectasis": "bronchiectasis",
    },
    Kind.CARDIAC: {
        "cardiomegaly": """cardiomegaly, cardiac enlargement, enlarged (heart|cardiac silhouette),
            (heart|heart size|cardiac silhouette) (is |remains |)(mildly |moderately |markedly |severely |)enlarged,
            enlargement of the (heart|cardiac silhouette)""",
        "heart failure": "(congestive |)(heart|cardiac) failure, chf, congestive failure, cardiogenic, hydrostatic",
        "congestion": """(pulmonary |)(vascular |venous |)congestion, cephali(z|s)ation, vascular engorgement,
            pulmonary venous hypertension, vascular redistribution, upper lobe diversion""",
        "fluid overload": "(fluid|volume) overload",
        "kerley lines": "kerley (b |)lines",
    },
    Kind.OTHER: {
        "noncardiogenic": "non cardiogenic, noncardiogenic",
        "pneumothorax": "(hydro|)pneumothora(x|ces), ptx",
        "pneumomediastinum": "pneumomediastinum",
        "air bronchogram": "air bronchogram(s|)",
        "emphysema": "emphysema(tous|), copd, hyperinflat(ed|ion), hyperexpan(ded|sion)",
        "subcutaneous emphysema": "subcutaneous (emphysema|air|gas)",
        "low volumes": "low (lung |)volumes, hypoinflat(ed|ion), (poor|shallow) inspiration",
        "endotracheal tube": "(endotracheal|et|tracheostomy) tube, ett, intubat(ed|ion), tracheostomy",
        "chest tube": "(chest|thoracostomy) (tube|tubes|drain|drains), pigtail",
        "line": "catheter(s|), picc, (central|venous|ij|jugular|subclavian) line(s|), port, cannula(s|e|), tube(s|)",
        "pacemaker": "pacemaker, pacer, (a|)icd, defibrillator",
        "sternotomy": "sternotomy, cabg",
        "lung surgery": "(bilateral lung |double lung |)transplant(ation|), resection, lobectomy, pneumonectomy",
        "past ards": "(prior|previous|remote|s / p|status post) ards",
        "fracture": "fracture(s|)",
        "embolism": "embol(ism|us|i)",
        "adenopathy": "(lymph|)adenopathy, lymph node(s|)",
        "pleural thickening": "pleural (thickening|plaque|plaques), blunt(ing|ed)",
        "pericardial effusion": "pericardial effusion",
        OUTSIDE_LUNGS: """(soft tissue|subcutaneous|wall|extremity|leg|peripheral|laryngeal|cerebral) (o|)edema,
            (mesenteric|periportal|pericholecystic|bowel|retroperitoneal|marrow|airway|glottic|neck|breast) (o|)edema,
            (nipple|breast|cardiac|heart|hilar|mediastinal|rib|gas) shadow(s|), haziness (of|in|over) the abdomen,
            (soft tissue|metallic|breast|sinus|mediastinal|paratracheal|sclerotic) opacit(y|ies), nipple(s|),
            (soft tissue|wall|cardiac|myocardial) contusion(s|), (fatty|marrow) infiltration,
            artifact(s|ual|), artefact(s|), overlying soft tissue(s|), breast tissue,
            under(penetration|exposure), motion, habitus,
            (contrast|arterial|vascular|suboptimal) opacification,
            opacification of (the|both) (main |)pulmonary arteries, infiltration of the (mediastinal |)fat""",
    },
    Kind.NORMAL: {
        "clear": """clear airspace disease, (otherwise |)(clear|unremarkable|normal|well aerated), normally aerated,
            spar(ed|ing), sparing (of |)the (left|right) (lung|side),
            (has|have) (now |)returned to (normal|baseline)""",
        "acute disease": "(acute|active) (cardiopulmonary |pulmonary |)(disease|process|findings|abnormality)",
    },
}

_SEEN = "(seen|identified|present|evident|visible|visualized|visualised|demonstrated|appreciated|apparent|noted|found)"
_STUDY = "(study|exam|examination|film|radiograph|x ray|cxr|ct)"
_CUES = {
    Kind.LEFT: "left, lt (.|), l, lll, lul, lingula(r|), retrocardiac, both (the |)left",
    Kind.RIGHT: "right, rt (.|), r, rll, rul, rml, middle lobe, both (the |)right",
    Kind.BOTH: """bilateral(ly|), bilat (.|), b / l, bl, both, bibas(ilar|al|ally), bi bas(ilar|al), biapical,
        each lung, either (lung|side|base), all (five |5 |four |4 |)(lobes|quadrants), bat(s|) wing, batwing,
        contralateral, the (upper|lower) lobes, (four|4) quadrant(s|), pan lobar, panlobar""",
    Kind.WIDESPREAD: """diffuse(ly|), widespread, generali(z|s)ed, lungs, bases, apices, lobes, lung (fields|zones),
        (lower|mid|upper) zones, hemithoraces, symmetric(al|)""",
    Kind.SCATTERED: "multifocal, multi focal, multilobar, scattered, extensive, interstitial, perihilar",
    Kind.FOCAL: "focal, lobar, unilateral, one lung",
    Kind.MOSTLY: """(most|more) (prominent|pronounced|notable|notably|marked|severe|confluent|dense|extensive), worst,
        greatest, especially, particularly, predominant(ly|), (worse|greater) (on|in|at), asymmetric(al|)""",
    Kind.PLACE: "lung, lobe, base, basilar, basal, apex, apical, zone, midlung, hemithorax, infrahilar, side(d|)",
    Kind.ONLY: "(confined|limited|restricted) to, only (in|on|at)",
    Kind.NO: """no, not, nothing, without, w / o, negative for, (free|clear) of, absence of,
        neither, never, nor, rather than, lack of, doubt, argue(s|) against, low suspicion (for|of),
        nil, neg for, excludes, (cannot|can not) see, unlikely to (be|have|represent|reflect),
        disappearance of, complete regression of,
        den(y|ies|ied|ying), (resolution|clearing|clearance) of, complete (clearing|resolution) of,
        (fails|failed) to (reveal|show|demonstrate), no longer (shows|demonstrates),
        (ruled|rules) (him |her |)out for, no new or (persistent|residual)""",
    Kind.GONE: f"""(no longer|not) (well |clearly |definitely |currently |again |){_SEEN}, no longer, (is|are) absent,
        (has|have|is|are|had) (now |since |completely |fully |entirely |essentially |all |)(resolved|cleared|gone),
        (was|were|is|are|been) (ruled out|excluded|negative|removed), unlikely, none, no $, not reproduced,
        resolved $, disappeared,
        (is|are) (less likely|doubtful|not likely|not favored|not favoured|not suspected),
        (is|are) not a feature, completely (regressed|subsided), (regressed|subsided) completely,
        (may|can) be (radiographically |)occult, (was|were) art(i|e)factual""",
    Kind.RESOLVED: "resolved, cleared, absent",
    Kind.BACK: """(has|have|then|since|now) (now |since |)(recurred|returned|reappeared|reaccumulated|redeveloped),
        (is|are) (now |)back, (has|have) (now |since |)come back""",
    Kind.NO_NEW: "(no|without) (definite |evidence of |)(new|additional|other|further|worsening|superimposed)",
    Kind.MAYBE: """possibl(e|y), may, might, could, can, perhaps, question(able|), question of, query, equivocal,
        (cannot|can not|difficult to|unable to|not possible to|does not|do not|hard to) (entirely |)exclude,
        (cannot|can not|difficult to|unable to|does not) rule out, suspect(ed|), suspicio(n|us), possibility of,
        concern(ing|), worrisome, differential, considerations, suggestion of, borderline for,
        (unclear|uncertain|not clear|not sure|indeterminate) (whether|if) (there is|there are|), indeterminate for,
        (difficult|hard) to (tell|say|determine) (whether|if) (there is|there are|)""",
    Kind.MAYBE_AFTER: """(cannot|can not|could not) be (entirely |completely |definitely |)(excluded|ruled out),
        not (be |)(entirely |completely |definitely |)(excluded|ruled out), (difficult|hard) to exclude $,
        be (difficult|hard|impossible) to exclude, (cannot|can not) be confirmed,
        (is|are|remain|remains) in the differential, (may|might|could) be (hidden|obscured|masked) $,
        (is|are|remains) (also |)(possible|suspected|questioned|a possibility|a consideration|difficult to exclude),
        (may|might|could) (also |)be present, (should|could|may) (also |)be considered, if (present|any), ?""",
    Kind.LIKELY: "likely, probabl(e|y), presum(ed|ably), favo(u|)r(ed|s|ing|), most, in part, partly",
    Kind.QUESTION: f"""(evaluate|evaluation|assess|assessment|eval|correlate|monitor|look|check) (clinically |)for,
        rule out, r / o, to exclude, history of, h / o, hx of, risk (of|for), (to|for) (ensure|document|confirm),
        if (there is|there are|), (could|would|may) (help |)exclude, (patient|pt|male|female|man|woman|old) with,
        (prior|previous|earlier|yesterday s) (chest |){_STUDY} (showed|demonstrated|had shown)""",
    Kind.UNCHANGED: """(no|without|little) (significant |appreciable |substantial |relevant |)(interval |)change(s|),
        lack of (interval |)change,
        not (significantly |substantially |appreciably |)changed, unchanged, stable""",
    Kind.CHANGE: """(change|difference) (in|from|since|compared|$), (improvement|progression) (in|of),
        (increase|decrease) in""",
    Kind.UNSEEN: "nondiagnostic, non diagnostic, uninterpretable, (not|cannot be) (included|assessed|evaluated|imaged)",
    Kind.AFFIRMS: f"""not {_SEEN} (previously|before|earlier|yesterday), not previously {_SEEN}, not of the,
        not {_SEEN} (on|in) (the |)(prior|previous|earlier|last|comparison|yesterday),
        (no|without) (significant |appreciable |substantial |)(interval |)(improvement|resolution|clearing),
        (no|without) (significant |)(interval |)(increase|decrease|progression|worsening of|worsening in),
        (no further|continued|ongoing|gradual|progressive|minimal|mild) (interval |)(clearing|resolution),
        not (yet |significantly |fully |completely |entirely |)(improved|resolved|cleared|worsened|progressed),
        (partial|incomplete|near|near complete|nearly complete|almost complete|slight|some) (interval |)clearing,
        (partial|incomplete|near|near complete|nearly complete|almost complete) (interval |)(resolution|clearance),
        (partially|partly|incompletely|nearly|almost|largely|mostly) (completely |)(resolved|cleared),
        (minimally|somewhat|slightly|substantially|considerably) (resolved|cleared),
        had previously (resolved|cleared), (no|without|little) doubt, lack of (improvement|clearing|resolution),
        persistent, persisting, residual, continued, ongoing, worsening, worsened, increas(ed|ing), new, again, now,
        improv(ed|ing), decreas(ed|ing), resolving, mild, moderate, severe, patchy, dense, marked, progressive""",
    Kind.VERB: "is, are, was, were, has, have, persist(s|), remain(s|), show(s|), demonstrate(s|), appear(s|)",
    Kind.NOTHING: """from, gram negative, little if any, (left|right) (ventric|atri)(le|ular|um|al),
        without (iv |)contrast, (left|right) (sided |)(aortic arch|aorta), with and without,
        most recent, both (frontal|pa|ap|views|projections|studies),
        (in|into) the (differential|setting)""",
    Kind.FILLER: """greater, more, worse, than, on, the, in, at, upper, lower, middle, mid, to, slightly, much, lesser,
        extent, degree, a, less, so, also, those, not only, both (the |)(upper|lower) and, $""",
    Kind.EXPLAINS: """represent(s|ing|), reflect(s|ing|), (due|secondary|related|attributable|attributed|owing) to,
        (consistent|compatible|in keeping) with, c / w, (explained|caused|accounted for) by, suggest(s|ing|ive|),
        indicat(e|es|ing|ive), correspond(s|ing|) to, from layering, (represent|reflect)(s|ing|) both""",
    Kind.CAUSES: "caus(e|es|ing), produc(e|es|ing), result(s|ing|) in, account(s|ing|) for, explain(s|ing|)",
    Kind.COMMA: "(, which",
    Kind.AND: "and, as well as, as (is|are), plus, &, but also",
    Kind.OR: "or, /, and / or, versus, vs, vs ., (distinguish|differentiate|indistinguishable) from",
    Kind.WITH: "., with, including, on a background of, superimposed (on|upon)",
    Kind.BUT: """but, however, although, though, whereas, while, yet, except, (aside|apart) from, other than, otherwise,
        there (is|are|has|have|remains|remain), ;, to (explain|account for) the, associated with the,
        not (the |)(sole |only |)cause of, not (fully |entirely |)(explain|account for),
        (distinct|separate|different) from, beyond the known, besides, despite, given,
        beneath, (obscured|masked|hidden) by, out of proportion to, more than (can be|expected),
        too (diffuse|extensive|dense|widespread) (for|to be|to be explained by|to be due to|to represent),
        not (be |)(fully |entirely |completely |solely |)(explained|accounted for|attributable)""",
}
_DECIDING_WORDS = (
    *("bilateral", "bilaterally", "bibasilar", "diffuse", "opacity", "opacities", "opacification", "infiltrate"),
    *("infiltrates", "consolidation", "consolidations", "pneumonia", "atelectasis", "effusions"),
)
_CHOICE = re.compile(r"\(([^()]*\|[^()]*)\)")


def _expand(phrases: str) -> Iterator[tuple[str, ...]]:
    """
    >>> list(_expand("no (new |)mass(es|)"))
    [('no', 'new', 'masses'), ('no', 'new', 'mass'), ('no', 'masses'), ('no', 'mass')]
    """
    for phrase in phrases.split(","):
        for parts in product(*(part.split("|") for part in _CHOICE.split(phrase))):
            yield tuple("".join(parts).split())


@lru_cache(4096)
def respelled(word: str) -> str:
    """The word that a verdict may hang on, if this is a slip of the hand for one.

    >>> respelled("infiltates"), respelled("pnuemonia"), respelled("lateral"), respelled("pneumonectomy")
    ('infiltrates', 'pneumonia', 'lateral', 'pneumonectomy')
    """
    near = [each for each in _DECIDING_WORDS if each[0] == word[0] and abs(len(each) - len(word)) <= 1]
    return next(iter(get_close_matches(word, near, 1, 0.87)), word) if near else word


@cache
def phrase_tree() -> dict[str, Any]:
    """Each word leads to the words that can follow it. Where a phrase ends, the empty word leads to its cue."""
    entries = [(kind, concept, text) for kind, concepts in _FINDINGS.items() for concept, text in concepts.items()]
    entries += [(kind, "", text) for kind, text in _CUES.items()]
    tree: dict[str, Any] = {",": {"": Cue(Kind.COMMA, "", ",")}}
    for kind, concept, text in entries:
        for words in _expand(text):
            branch = tree
            for word in words:
                branch = branch.setdefault(word, {})
            branch[""] = Cue(kind, concept, " ".join(words))
    return tree
