"""The domain ai.onnx.ml, as scikit-learn's exporter uses it and beyond."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, impute, linear_model, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

from support import compile_model, reference_outputs, saliconc, to_file
from support.operator_model import OperatorModel

ML = "ai.onnx.ml."
SAMPLES, CLASSES = datasets.make_classification(
    150, 6, n_informative=4, n_classes=4, random_state=0
)
SAMPLES = SAMPLES.astype(np.float32)
TARGETS = {"many": CLASSES * 10 + 3, "two": CLASSES % 2, "real": SAMPLES[:, 0] * SAMPLES[:, 1]}
FEW = {"n_estimators": 7, "random_state": 0}
ESTIMATORS = {
    "forest": (ensemble.RandomForestClassifier(**FEW), "many"),
    "binary_forest": (ensemble.ExtraTreesClassifier(**FEW), "two"),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), "many"),
    "binary_boosting": (ensemble.GradientBoostingClassifier(**FEW), "two"),
    "boosted_regression": (ensemble.GradientBoostingRegressor(**FEW), "real"),
    "logistic_pipeline": (
        make_pipeline(
            impute.SimpleImputer(),
            preprocessing.StandardScaler(),
            preprocessing.Normalizer(),
            linear_model.LogisticRegression(),
        ),
        "many",
    ),
    "ridge": (make_pipeline(preprocessing.Binarizer(), linear_model.Ridge()), "real"),
    "coupled_svm": (svm.SVC(probability=True, random_state=0), "many"),
    "binary_svm": (svm.SVC(kernel="poly"), "two"),
    "svm_regression": (svm.SVR(kernel="sigmoid"), "real"),
}


def export(estimator, targets, **options):
    estimator.fit(SAMPLES[:100], TARGETS[targets][:100])
    options = {"zipmap": False} if hasattr(estimator, "classes_") and not options else options
    return to_onnx(estimator, SAMPLES[:1], options=options or None)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_exported_estimator_predicts_as_scikit_learn_does(target, name):
    estimator, targets = ESTIMATORS[name]
    source = export(estimator, targets)
    results = compile_model(source, target, "--shape", "X=1..64x6").run({"X": SAMPLES[100:]})
    np.testing.assert_allclose(results[0].ravel(), estimator.predict(SAMPLES[100:]), atol=1e-4)
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(results[1], estimator.predict_proba(SAMPLES[100:]), atol=1e-4)
    else:
        expected = reference_outputs(source, {"X": SAMPLES[100:]})[-1]
        np.testing.assert_allclose(results[-1], expected, atol=1e-4, strict=True)


def test_a_classifier_that_returns_maps_compiles_once_they_are_cut_off():
    estimator = tree.DecisionTreeClassifier(random_state=0)
    source = export(estimator, "two", zipmap=True)
    model = compile_model(source, "cpu", "--shape", "X=150x6", "--output", "probabilities")
    np.testing.assert_array_equal(model.run({"X": SAMPLES})[0], estimator.predict_proba(SAMPLES))


def test_a_final_zipmap_gives_its_matrix_and_the_summary_says_so(target, tmp_path):
    estimator = linear_model.LogisticRegression()
    source = export(estimator, "many", zipmap=True)
    flags = ("--target", target, "--shape", "X=150x6")
    summary = saliconc(to_file(source, tmp_path), "-o", tmp_path / "libmodel.so", *flags).stderr
    assert "output_probability is the matrix that its ZipMap takes" in summary
    _, chances = compile_model(source, *flags[1:]).run({"X": SAMPLES})
    np.testing.assert_allclose(chances, estimator.predict_proba(SAMPLES), atol=1e-5)


def stumps(modes, **changes):
    """One tree a mode, which gives its own target 1 if the test of feature 0 against 2 holds."""
    count = len(modes)
    trees = np.repeat(range(count), 3).tolist()
    return {
        "n_targets": count + 1,
        "nodes_treeids": trees,
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_modes": [each for mode in modes for each in [f"BRANCH_{mode}", "LEAF", "LEAF"]],
        "nodes_featureids": [0] * 3 * count,
        "nodes_values": [2.0] * 3 * count,
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        "target_treeids": list(range(count)),
        "target_nodeids": [1] * count,
        "target_ids": list(range(count)),
        "target_weights": [1.0] * count,
    } | changes


def test_trees_take_every_comparison_missing_values_and_aggregates(target):
    model = OperatorModel()
    x = model.input(np.float32([[1], [2], [3], [np.nan]]))
    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    model.output(ML + "TreeEnsembleRegressor", x, **stumps(modes))
    missing = {"nodes_missing_value_tracks_true": [1, 0, 0] * 6, "post_transform": "SOFTMAX_ZERO"}
    model.output(ML + "TreeEnsembleRegressor", x, **stumps(modes, **missing))
    votes = {"target_ids": [0, 0, 0, 1, 1, 3], "target_weights": [0.3, 0.1, 0.2, 0.5, 0.4, 0.6]}
    for aggregate, transform in [("MIN", "LOGISTIC"), ("MAX", "NONE"), ("AVERAGE", "PROBIT")]:
        attributes = stumps(modes, aggregate_function=aggregate, post_transform=transform, **votes)
        model.output(ML + "TreeEnsembleRegressor", x, **attributes)
    model.check(target)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [7, 0, 0]}, "tree 0 has no node 7"),
        ({"nodes_modes": ["BRANCH_LT", "BRANCH_LT", "LEAF"]}, "cycle"),
        ({"nodes_featureids": [1, 0, 0]}, "tests feature 1"),
        ({"target_ids": [2]}, "votes for target 2 of 2"),
    ],
)
def test_a_malformed_tree_is_refused(tmp_path, changes, message):
    attributes = stumps(["LT"], **changes)
    node = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain=ML[:-1], **attributes)
    x, y = (helper.make_tensor_value_info(name, 1, [4, 1]) for name in "xy")
    opsets = [helper.make_opsetid(ML[:-1], 3)]
    source = helper.make_model(helper.make_graph([node], "g", [x], [y]), opset_imports=opsets)
    flags = ["--target", "cpu", "-o", tmp_path / "libtree.so"]
    assert message in saliconc(to_file(source, tmp_path), *flags, status=1).stderr


def test_feature_operators_match_onnxruntime(target):
    model = OperatorModel(domains={ML[:-1]: 4})
    x = model.input(np.float32([[1, np.nan, -3], [0.5, 7, 2]]))
    codes = model.input(np.int64([[4, -1, 9], [2**60 + 1, 4, 0]]))
    model.output(ML + "ArrayFeatureExtractor", x, model.input(np.int64([2, 0])))
    model.output(ML + "FeatureVectorizer", x, x, inputdimensions=[2, 4])
    model.output(ML + "Imputer", codes, replaced_value_int64=4, imputed_value_int64s=[7, 8, 9])
    model.output(ML + "OneHotEncoder", codes, cats_int64s=[9, 4, 0])
    keys = [9, 2**60 + 1, 3, 0, 2**60]
    model.output(ML + "LabelEncoder", codes, keys_int64s=keys, values_floats=[1.0, 2, 3, 4, 5])
    keys = numpy_helper.from_array(np.float32([7, np.nan, -3]))
    model.output(ML + "LabelEncoder", x, keys_tensor=keys, values_int64s=[1, 2, 3])
    for norm in ["MAX", "L1", "L2"]:
        model.output(ML + "Normalizer", model.input(np.float32([[1, -3], [0, 0]])), norm=norm)
    tokens = model.input(np.random.default_rng(0).integers(0, 4, (3, 40)))
    grams = {"pool_int64s": [1, 2, 1, 2, 2, 0, 0, 1, 2], "ngram_counts": [0, 2, 6]}
    # onnxruntime 1.26 and 1.30 put the weights in different orders, which these do not tell apart.
    grams |= {"ngram_indexes": [1, 0, 2, 4, 3], "weights": [0.5, 0.5, 2, 3, 3]}
    for mode in ["IDF", "TFIDF"]:
        lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 1}
        model.output("TfIdfVectorizer", tokens, mode=mode, **grams, **lengths)
    model.check(target)


def test_an_ngrams_weight_follows_it_to_its_index(target):
    text = """g (int64[3] x) => (float[2] y) {
        y = TfIdfVectorizer <mode = "TFIDF", pool_int64s = [1, 2], ngram_counts = [0],
            ngram_indexes = [1, 0], weights = [10.0, 100.0],
            min_gram_length = 1, max_gram_length = 1, max_skip_count = 0> (x)
    }"""
    assert compile_model(text, target).run({"x": [1, 1, 2]})[0].tolist() == [100, 20]
