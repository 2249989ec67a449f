"""Fit the pipelines and convert them, each into a folder with model.onnx and inputs.json. Those that exist stay."""

import argparse
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import pandas
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx.common import data_types
from sklearn import compose, decomposition, ensemble, impute, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, Normalizer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from bench.classical import data
from bench.classical.data import Data, amounts, classes

OPSETS = {"": 18, "ai.onnx.ml": 3}
BOOSTER_OPSET = 15  # The newest that onnxmltools takes.
# onnxruntime would ask for en_US.UTF-8, which few containers have.
TEXT_OPTIONS = {kind: {"locale": "C.UTF-8"} for kind in (CountVectorizer, TfidfVectorizer)}


@dataclass
class Pipeline:
    estimator: Any
    source: Callable[[], Data]
    is_ensemble: bool = False  # Whether it is little else than a tree ensemble.
    rows: int = data.FITTED_ROWS
    fit_options: dict[str, Any] = field(default_factory=dict)


def logistic() -> Any:
    return linear_model.LogisticRegression(max_iter=200)


def columns(encoder: Any) -> Any:
    numbers = make_pipeline(impute.SimpleImputer(), StandardScaler())
    return compose.ColumnTransformer(
        [("numbers", numbers, [f"number{n}" for n in range(4)]), ("kinds", encoder, [f"kind{n}" for n in range(3)])],
        sparse_threshold=0,
    )


def tree_ensembles() -> dict[str, Pipeline]:
    quiet: dict[str, Any] = {"verbose": -1}
    found = {
        "random_forest": Pipeline(ensemble.RandomForestClassifier(), lambda: classes(2), rows=2000),
        "random_forest_5_classes": Pipeline(
            ensemble.RandomForestClassifier(max_depth=8), lambda: data.with_names(classes(5)), rows=2000
        ),
        "extra_trees_regressor": Pipeline(ensemble.ExtraTreesRegressor(50), amounts, rows=2000),
        "gradient_boosting": Pipeline(ensemble.GradientBoostingClassifier(max_features=5), lambda: classes(2)),
        "histogram_boosting": Pipeline(ensemble.HistGradientBoostingRegressor(), amounts),
        "xgboost_missing_values": Pipeline(xgboost.XGBClassifier(), lambda: data.with_holes(classes(2))),
        "xgboost_5_classes": Pipeline(xgboost.XGBClassifier(n_estimators=40, max_depth=4), lambda: classes(5)),
        "xgboost_regressor": Pipeline(xgboost.XGBRegressor(), amounts),
        "lightgbm": Pipeline(lightgbm.LGBMClassifier(**quiet), lambda: classes(2)),
        "lightgbm_regressor": Pipeline(lightgbm.LGBMRegressor(**quiet), lambda: data.with_holes(amounts())),
        "lightgbm_categories": Pipeline(
            lightgbm.LGBMRegressor(n_estimators=50, num_leaves=15, **quiet),
            data.categories,
            fit_options={"categorical_feature": [0, 1, 2]},
        ),
    }
    for pipeline in found.values():
        pipeline.is_ensemble = True
    return found


def others() -> dict[str, Pipeline]:
    one_hot = OneHotEncoder(handle_unknown="ignore")
    return {
        "decision_tree": Pipeline(DecisionTreeClassifier(max_depth=10), lambda: classes(3)),
        "isolation_forest": Pipeline(ensemble.IsolationForest(n_estimators=20), lambda: classes(2)),
        "logistic": Pipeline(make_pipeline(StandardScaler(), logistic()), lambda: data.with_names(classes(3))),
        "ridge": Pipeline(
            make_pipeline(impute.SimpleImputer(), Normalizer(), linear_model.Ridge()),
            lambda: data.with_holes(amounts()),
        ),
        "linear_svm": Pipeline(svm.LinearSVC(), lambda: classes(2)),
        "svm_probabilities": Pipeline(svm.SVC(probability=True), lambda: classes(3), rows=800),
        "svm_polynomial": Pipeline(
            make_pipeline(decomposition.PCA(8), svm.SVC(kernel="poly")), lambda: classes(2), rows=800
        ),
        "svm_regressor": Pipeline(svm.SVR(), amounts, rows=800),
        "one_class_svm": Pipeline(svm.OneClassSVM(nu=0.2), amounts, rows=800),
        "naive_bayes": Pipeline(
            make_pipeline(SelectKBest(), Binarizer(), naive_bayes.BernoulliNB()), lambda: classes(3)
        ),
        "perceptron": Pipeline(neural_network.MLPClassifier(max_iter=20), lambda: classes(3)),
        "nearest_neighbours": Pipeline(neighbors.KNeighborsClassifier(), lambda: classes(3), rows=300),
        "columns_one_hot": Pipeline(make_pipeline(columns(one_hot), logistic()), data.table),
        "columns_ordinal": Pipeline(
            make_pipeline(columns(OrdinalEncoder()), ensemble.RandomForestClassifier(30, max_depth=6)), data.table
        ),
        "dictionaries": Pipeline(make_pipeline(DictVectorizer(sparse=False), logistic()), data.dictionaries),
        "text_tfidf": Pipeline(make_pipeline(TfidfVectorizer(), logistic()), data.texts),
        "text_bigrams": Pipeline(
            make_pipeline(
                CountVectorizer(ngram_range=(1, 2), min_df=3, token_pattern=r"\b\w{2,}\b"), naive_bayes.MultinomialNB()
            ),
            data.texts,
            rows=1000,
        ),
        "text_own_pattern": Pipeline(
            make_pipeline(
                TfidfVectorizer(token_pattern=r"[a-z][a-z'-]+", max_features=1000), linear_model.SGDClassifier()
            ),
            data.texts,
            rows=1000,
        ),
        "hashed_words": Pipeline(
            make_pipeline(FeatureHasher(64, input_type="string", dtype=np.float32), logistic()),
            lambda: Data(np.array([text.split()[:1] for text in data.texts().features], object), data.texts().answers),
        ),
    }


def feeds_of(features: Any) -> dict[str, Any]:
    if isinstance(features, pandas.DataFrame):
        return {name: np.asarray(features[name])[:, None] for name in features}
    return {"x": features}


def declared(values: Any) -> Any:
    if isinstance(values, list):
        return data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
    kinds = {"object": "StringTensorType", "float32": "FloatTensorType"}
    return getattr(data_types, kinds[values.dtype.name])([None, *values.shape[1:]])


def convert(estimator: Any, feeds: dict[str, Any]) -> Any:
    library = type(estimator).__module__.partition(".")[0]
    if library == "sklearn":
        types = [(name, declared(values)) for name, values in feeds.items()]
        return skl2onnx.convert_sklearn(estimator, "pipeline", types, target_opset=OPSETS, options=TEXT_OPTIONS)
    inputs = [("x", BoosterInput([None, data.FEATURES]))]
    return getattr(onnxmltools, f"convert_{library}")(estimator, "booster", inputs, target_opset=BOOSTER_OPSET)


def write(pipeline: Pipeline, folder: Path) -> None:
    source = pipeline.source()
    seeds = {name: 0 for name in pipeline.estimator.get_params() if name.endswith("random_state")}
    pipeline.estimator.set_params(**seeds)
    pipeline.estimator.fit(source.features[: pipeline.rows], source.answers[: pipeline.rows], **pipeline.fit_options)
    feeds = feeds_of(source.features[-data.FED_ROWS :])
    model = convert(pipeline.estimator, feeds)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    inputs = {
        name: ["dict", values] if isinstance(values, list) else [values.dtype.name, values.tolist()]
        for name, values in feeds.items()
    }
    staged = folder / "inputs.partial"
    staged.write_text(json.dumps({"is_ensemble": pipeline.is_ensemble, "inputs": inputs}))
    staged.rename(folder / "inputs.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")  # Of models that stop early, and of options that will be renamed.
    pipelines = tree_ensembles() | others()
    for name, pipeline in pipelines.items():
        if not (folder / name / "inputs.json").exists():
            write(pipeline, folder / name)
    print(*pipelines)


if __name__ == "__main__":
    main()
