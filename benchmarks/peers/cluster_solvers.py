"""One least-squares fit of a Parquet folder: cluster_solvers.py spark|dask-ml FOLDER."""

import json
import os
import sys
import time

library, folder = sys.argv[1:]

if library == "spark":
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g")
    spark = builder.config("spark.ui.enabled", "false").getOrCreate()
    started = time.perf_counter()
    frame = spark.read.parquet(folder)
    rows = VectorAssembler(inputCols=frame.columns[:-1], outputCol="features").transform(frame)
    LinearRegression(labelCol="y", solver="normal").fit(rows)
else:
    import dask.dataframe
    from dask_ml.linear_model import LinearRegression

    started = time.perf_counter()
    table = dask.dataframe.read_parquet(folder).to_dask_array(lengths=True).persist()
    LinearRegression(solver="newton", C=1e12).fit(table[:, :-1], table[:, -1])

print(json.dumps({"seconds": time.perf_counter() - started}))
