"""The service that one would write in an afternoon. It keeps its models in memory."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from sklearn import linear_model as linear
from sklearn import model_selection, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

app = FastAPI()
models = {}
READERS = {
    "csv": pd.read_csv,
    "arrow": lambda file: pa.ipc.open_stream(file).read_pandas(),
    "parquet": pd.read_parquet,
    "spreadsheet": pd.read_excel,
}


class Rows(BaseModel):
    X: list[list[float]] = []
    y: list[float] = []
    data: list[dict[str, float]] = []
    model_id: str = ""


async def read(request):
    if "json" in request.headers["content-type"]:
        rows = Rows.model_validate_json(await request.body())
        return (
            pd.DataFrame(rows.data)
            if rows.data
            else pd.DataFrame(np.array(rows.X)).assign(y=rows.y)
        )
    if "decimal" in request.query_params:
        return pd.read_csv(io.BytesIO(await request.body()), sep=";", decimal=",")
    reader = next(READERS[name] for name in READERS if name in request.headers["content-type"])
    return reader(io.BytesIO(await request.body()))


def pipeline_for(frame, estimator, degree=1):
    steps = [preprocessing.PolynomialFeatures(degree, include_bias=False)] if degree > 1 else []
    if not frame.select_dtypes(exclude="number").empty:
        numbers = (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number"))
        levels = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        steps.append(make_column_transformer(numbers, remainder=levels))
    return make_pipeline(*steps, preprocessing.StandardScaler(), estimator)


def stored(pipeline):
    models[model_id := str(len(models))] = pipeline
    return {"model_id": model_id, "coefficients": pipeline[-1].coef_.tolist()}


@app.post("/fit")
async def fit(request: Request):
    frame = await read(request)
    y = frame.pop("y")
    return stored(pipeline_for(frame, linear.LinearRegression()).fit(frame.to_numpy(), y))


@app.post("/cv")
async def cv(request: Request, degree: int = 1, weight_column: str = "", time_column: str = ""):
    frame, folds = await read(request), model_selection.KFold(10, shuffle=True, random_state=0)
    if time_column:
        frame, folds = (
            frame.sort_values(time_column).drop(columns=time_column),
            model_selection.TimeSeriesSplit(10),
        )
    weights = {"lassocv__sample_weight": frame.pop(weight_column)} if weight_column else {}
    y = frame.pop("y")
    lasso = linear.LassoCV(cv=folds, eps=1e-3 if len(frame) > frame.shape[1] else 1e-2, n_jobs=2)
    return stored(pipeline_for(frame, lasso, degree).fit(frame, y, **weights))


@app.post("/learning-curve")
async def learning_curve(request: Request):
    frame = await read(request)
    y, sizes = frame.pop("y").to_numpy(), np.geomspace(0.05, 1, 10)
    pipeline = pipeline_for(frame, linear.LinearRegression())
    _, _, test = model_selection.learning_curve(
        pipeline, frame.to_numpy(), y, train_sizes=sizes, cv=10
    )
    return test.mean(axis=1).tolist()


@app.post("/bias-variance")
async def bias_variance(request: Request, alpha: float = 0):
    frame, random = await read(request), np.random.default_rng(0)
    y, X = frame.pop("y").to_numpy(), frame.to_numpy()
    pipeline, predictions = (
        pipeline_for(frame, linear.Ridge(alpha * len(y)) if alpha else linear.LinearRegression()),
        [],
    )
    for _ in range(200):
        rows = random.integers(len(y), size=len(y))
        predictions.append(pipeline.fit(X[rows], y[rows]).predict(X))
    return np.var(predictions, axis=0).mean()


@app.post("/predict")
async def predict(rows: Rows):
    return {"predictions": models[rows.model_id].predict(np.array(rows.X)).tolist()}


@app.post("/predict-file")
async def predict_file(request: Request, model_id: str):
    predictions = models[model_id].predict((await read(request)).to_numpy())
    if "csv" in request.headers["accept"]:
        return Response(pd.DataFrame({"prediction": predictions}).to_csv(index=False))
    return Response(pa.record_batch({"prediction": predictions}).serialize().to_pybytes())
