"""Claim counts with exposures, fitted from a folder of Parquet files: streamed, and then on a cluster."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import sgfast as sg

FEATURES = ["age", "power", "density"]


def write_policies(folder: Path, files: int = 4, rows: int = 50_000) -> None:
    rng = np.random.default_rng(0)
    for number in range(files):
        age, power, density = (
            rng.uniform(18, 90, rows),
            rng.uniform(40, 300, rows),
            rng.exponential(2000, rows),
        )
        years = rng.uniform(0.1, 1, rows)
        claims = rng.poisson(years * np.exp(-1.5 - 0.02 * age + 0.004 * power + 5e-5 * density))
        table = pa.table([age, power, density, years, claims], [*FEATURES, "years", "claims"])
        pq.write_table(table, folder / f"policies-{number}.parquet")


def streamed(folder: Path) -> sg.LinearModel:
    def source():
        for path in folder.glob("*.parquet"):
            for batch in pq.ParquetFile(path).iter_batches(batch_size=20_000):
                yield batch.select(FEATURES), batch["claims"], None, np.log(batch["years"])

    return sg.LinearModel.from_chunks(source, loss="poisson")


def distributed(folder: Path) -> sg.LinearModel:
    frame = dd.read_parquet(folder)
    return sg.LinearModel(frame[FEATURES], frame["claims"], loss="poisson", offset=np.log(frame["years"]))


def fit(model: sg.LinearModel) -> None:
    result = sg.minimize(model)
    print(model, result, model.split(result.x), sep="\n  ")


if __name__ == "__main__":  # Worker processes import this file.
    with tempfile.TemporaryDirectory() as name:
        write_policies(Path(name))
        fit(streamed(Path(name)))
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with cluster, Client(cluster):
            fit(distributed(Path(name)))
