"""The peers' side of `stages.py` and `quality.py`: python peers.py NAME INPUT.npy [SCORES.npy].

Prints the CPU seconds that the peer takes to score, then learn, each row. It runs in a process of
its own because dSalmon needs an older numpy than onad.
"""

import sys
import time

import numpy as np


def as_dicts(rows):
    return [{f"m{at}": value for at, value in enumerate(row)} for row in rows.tolist()]


def as_categories(rows):
    return as_dicts(np.char.add("v", np.abs(rows * 3).astype(int).astype(str)))


def as_sentences(rows):
    return [" ".join(f"w{word}" for word in row) for row in np.abs(rows * 30).astype(int).tolist()]


def as_word_counts(rows):
    return [dict.fromkeys(sentence.split(), 1) for sentence in as_sentences(rows)]


def one_by_one(model, apply, prepare=as_dicts, learn="learn_one"):
    def run(records):
        results = []
        for record in records:
            results.append(getattr(model, apply)(record))
            getattr(model, learn)(record)
        return results

    return prepare, run


def river(name):
    from river import anomaly, feature_extraction, preprocessing

    transformers = {
        "standard_scaler": (preprocessing.StandardScaler(), as_dicts),
        "minmax_scaler": (preprocessing.MinMaxScaler(), as_dicts),
        "robust_scaler": (preprocessing.RobustScaler(), as_dicts),
        "one_hot": (preprocessing.OneHotEncoder(), as_categories),
        "tfidf": (feature_extraction.TFIDF(), as_sentences),
        "feature_hasher": (preprocessing.FeatureHasher(32), as_word_counts),
    }
    if name in transformers:
        model, prepare = transformers[name]
        if name == "feature_hasher":
            return prepare, lambda records: [model.transform_one(record) for record in records]
        if name == "robust_scaler":
            model.learn_one(as_dicts(np.zeros((1, 8)))[0])
        return one_by_one(model, "transform_one", prepare)
    if name == "gaussian":
        from river import proba

        columns = [proba.Gaussian() for _ in range(8)]

        def run(rows):
            for row in rows:
                for normal, value in zip(columns, row, strict=True):
                    normal(value)
                    normal.update(value)

        return np.ndarray.tolist, run
    detectors = {
        "half_space_trees": lambda: anomaly.HalfSpaceTrees(25, 8, 250, seed=0),
        "loda": lambda: anomaly.LODA(10, 100, seed=0),
        "lof": lambda: anomaly.LocalOutlierFactor(10),
        "one_class_svm": anomaly.OneClassSVM,
    }
    return one_by_one(detectors[name](), "score_one")


def dsalmon(name):
    from dSalmon import outlier

    models = {
        "half_space_trees": lambda: outlier.HSTrees(250, 25, 8, n_jobs=1),
        "knn": lambda: outlier.SWKNN(1000, 10),
        "lof": lambda: outlier.SWLOF(1000, 10),
        "loda": lambda: outlier.LODA(1024, 100, 10, n_jobs=1),
        "sdostream": lambda: outlier.SDOstream(200, 1000),
    }
    return np.asarray, models[name]().fit_predict


def rcf3(name, width):
    import rcf3

    kind = rcf3.Forest if name == "random_cut_forest" else rcf3.OnlineIForest
    model = kind(width, seed=0)
    return np.ndarray.tolist, lambda rows: [model.update_and_score(row) for row in rows]


def aberrant(name):
    from aberrant.transform.projection import IncrementalPCA

    return one_by_one(IncrementalPCA(3), "transform_one")


def batch(name):
    """Not streaming: fitted on the whole set, then run on it."""
    from pyod.models import inne, mcd, ocsvm, pca
    from scipy.stats import norm
    from sklearn.ensemble import IsolationForest

    def run(rows):
        if name == "gaussian":
            return -norm.logpdf(rows).sum(axis=1)
        if name == "isolation_forest":
            return -IsolationForest(random_state=0).fit(rows).score_samples(rows)
        models = {
            "inne": inne.INNE(random_state=0),
            "mahalanobis": mcd.MCD(random_state=0),
            "one_class_svm": ocsvm.OCSVM(gamma=1 / rows.shape[1]),
            "pca_residual": pca.PCA(standardization=False),
        }
        return models[name].fit(rows[:5000]).decision_function(rows)

    return np.asarray, run


if __name__ == "__main__":
    (library, job), data = sys.argv[1].split(":"), np.load(sys.argv[2])
    libraries = {"river": river, "dsalmon": dsalmon, "aberrant": aberrant, "batch": batch}
    prepare, run = rcf3(job, data.shape[1]) if library == "rcf3" else libraries[library](job)
    prepared, started = prepare(data), time.process_time()
    scores = run(prepared)
    print(time.process_time() - started)
    if sys.argv[3:]:
        np.save(sys.argv[3], np.array(scores, float))
