"""The XML weight file of a TMVA boosted decision tree. It follows `TMVA::Reader`, which compares in float32."""

from dataclasses import replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from tlc.importers.preprocessing import CAST_FLOAT32
from tlc.importers.registry import FILE_PARSERS, FileFormat
from tlc.importers.source import Node, NumericSplit, ObliqueSplit, SourceModel, UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable, UnknownFieldError
from tlc.model.features import cast_float
from tlc.support.errors import InputError

REGRESSION_TREES = "1"  # the AnalysisType of trees whose leaves have a response, as in gradient boosting
BOOST_TYPES = ("Grad", "AdaBoost", "RealAdaBoost", "AdaCost", "Bagging")
SECTIONS = FieldTable("GeneralInfo Options Variables Classes Targets Transformations Weights", "Spectators MVAPdfs")
NODE_FIELDS = FieldTable(
    "pos NCoef IVar Cut cType res purity nS nB nType", "depth rms nEv nSuw nBuw nEvuw sepI sepG CC Seq"
)
OPTIONS = FieldTable(
    "BoostType UseYesNoLeaf DoPreselection UseWeightedTrees Normalise",
    """
    V Verbose VerbosityLevel H CreateMVAPdfs IgnoreNegWeightsInTraining VarTransform VarTransformType D
    NbinsMVAPdf NsmoothMVAPdf NTrees MaxDepth MinNodeSize nCuts AdaBoostR2Loss UseBaggedBoost Shrinkage AdaBoostBeta
    UseRandomisedTrees UseNvars UsePoissonNvars BaggedSampleFraction NegWeightTreatment NoNegWeightsInTraining Css
    Cts_sb Ctb_ss Cbb NodePurityLimit SeparationType RegressionLossFunctionBDTG HuberQuantile DoBoostMonitor
    UseFisherCuts MinLinCorrForFisher UseExclusiveVars SigToBkgFraction PruneMethod PruneStrength PruningValFraction
    SkipNormalization nEventsMin UseBaggedGrad GradBaggingFraction UseNTrainEvents NNodesMax PruneBeforeBoost
    RenormByClass TxtWeightFilesOnly
    """,
)
REQUIRED_FLAGS = {"DoPreselection": False, "Normalise": False, "UseWeightedTrees": True}


@FILE_PARSERS.register(FileFormat("TMVA", rb"\s*<"))
def _parse_file(content: bytes) -> SourceModel:
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(error) from error
    options = _read_options(root)
    analysis = {info.get("name"): info.get("value") for info in root.iterfind("GeneralInfo/Info")}.get("AnalysisType")
    variables = sorted(root.iterfind("Variables/Variable"), key=lambda variable: int(variable.attrib["VarIndex"]))
    names = [variable.attrib["Expression"] for variable in variables]
    [forest] = root.findall("Weights")
    FieldTable("AnalysisType TreeType", "NTrees").check_names(forest.attrib, "TMVA Weights attribute")
    boost_weights = [_read_float32(tree, "boostWeight") for tree in forest]
    source = SourceModel("TMVA BDT", len(names), names, ("Background", "Signal"), [], steps=(CAST_FLOAT32,))
    is_gradient = options["BoostType"] == "Grad"
    is_summed = is_gradient or analysis == "Multiclass"
    has_responses = forest.get("TreeType", forest.get("AnalysisType")) == REGRESSION_TREES
    leaf_field = "res" if has_responses else "purity"
    if analysis == "Regression":
        if len(root.findall("Targets/Target")) > 1:
            raise UnsupportedModelError("a TMVA regression with several targets")
        source = replace(source, classes=(), base_scores={0: boost_weights[0] * is_gradient}, score_dtype="float32")
    elif analysis == "Multiclass":
        entries = sorted(root.iterfind("Classes/Class"), key=lambda entry: int(entry.attrib["Index"]))
        source = replace(source, classes=[entry.attrib["Name"] for entry in entries], log_odds=True)
    elif analysis not in ("Classification", None):
        raise UnknownFieldError(f"the TMVA AnalysisType {analysis!r}")
    elif is_gradient:  # the response is tanh(sum), so the log-odds are twice the sum
        source = replace(source, log_odds=True, log_odds_scale=2)
    elif has_responses:
        raise UnsupportedModelError(f"a TMVA classifier of regression trees with BoostType={options['BoostType']}")
    elif options["BoostType"] in ("AdaBoost", "Bagging") and _parse_flag(options.get("UseYesNoLeaf", "True")):
        leaf_field = "nType"
    else:  # the response is the mean purity
        source = replace(source, base_scores={1: -0.5}, score_divisor=0.5)
    outputs = range(len(source.classes)) if analysis == "Multiclass" else [int(bool(source.classes))]
    trees = [
        _parse_tree(tree, outputs[index % len(outputs)], leaf_field, 1 if is_summed else weight / sum(boost_weights))
        for index, (tree, weight) in enumerate(zip(forest, boost_weights, strict=True))
    ]
    return replace(source, trees=trees)


def _read_options(root: Element) -> dict[str, str]:
    if root.tag != "MethodSetup":
        raise InputError(f"unknown XML model format: the root element is {root.tag!r}, and TMVA's is 'MethodSetup'")
    if (method := root.attrib["Method"].partition("::")[0]) != "BDT":
        raise UnsupportedModelError(f"the TMVA method {method!r}; expected 'BDT'")
    SECTIONS.check_names((section.tag for section in root), "TMVA element")
    for transform in root.iterfind("Transformations/*"):
        if (name := transform.get("Name")) != "Id":
            raise UnsupportedModelError(f"the TMVA variable transformation {name!r}; train with VarTransform=None")
    options = {option.attrib["name"]: (option.text or "").strip() for option in root.iterfind("Options/Option")}
    OPTIONS.check_names(options, "TMVA option")
    for name, required in REQUIRED_FLAGS.items():
        if name in options and _parse_flag(options[name]) != required:
            raise UnsupportedModelError(f"the TMVA option {name}={options[name]}")
    if options["BoostType"] not in BOOST_TYPES:  # AdaBoostR2 takes a weighted median
        raise UnsupportedModelError(f"the TMVA option BoostType={options['BoostType']}")
    return options


def _parse_flag(text: str) -> bool:
    return text.lower() in ("1", "true", "ktrue", "t")


def _read_float32(element: Element, name: str) -> float:
    return float(cast_float(float(element.attrib[name]), "float32"))


def _parse_tree(tree: Element, output: int, leaf_field: str, weight: float) -> list[Node]:
    [root] = tree
    elements, nodes = [root], list[Node]()
    for element in elements:
        coefficient_names = [f"fC{index}" for index in range(min(int(element.get("NCoef", 0)), len(element.attrib)))]
        NODE_FIELDS.check_names(element.attrib.keys() - coefficient_names, "TMVA node attribute")
        if int(element.attrib["nType"]):  # a pruned node may still have children
            if leaf_field == "purity" and "purity" not in element.attrib:
                signal, background = _read_float32(element, "nS"), _read_float32(element, "nB")
                element.set("purity", str(signal / (signal + background)))
            nodes.append({output: weight * _read_float32(element, leaf_field)})
            continue
        children = {child.attrib["pos"]: child for child in element}
        indices = len(elements), len(elements) + 1
        elements += [children[side] for side in ("rl" if int(element.attrib["cType"]) else "lr")]
        cut = _read_float32(element, "Cut")
        if coefficient_names:  # a Fisher discriminant, whose last coefficient is its offset
            *weights, offset = (float(element.attrib[name]) for name in coefficient_names)
            nodes.append(ObliqueSplit(np.array(weights), offset - cut, *indices))
        else:
            nodes.append(NumericSplit(int(element.attrib["IVar"]), cut, False, *indices))
    return nodes
