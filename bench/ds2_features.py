#!/usr/bin/env python3
"""The race, for the parts of DS2 that its own jobs do not use. The programs are in ds2/.

Run it from the project's root; it takes the race's options.
"""

import sys
from pathlib import Path

import polars as pl

import race
from jobs import Job
from peers import PEERS, Work

FEATURES = range(12)


def job(name: str, sql: str, *inputs: str, ordered: bool = False) -> Job:
    key = "order_id" if "orders.parquet" in inputs else "id"
    return Job(name, "parquet", (key,), sql, inputs, ordered, ds2=True)


JOBS = {
    job.name: job
    for job in [
        job(
            "hash",
            "select order_id, country from orders join customers using (customer_id)",
            "orders.parquet",
            "customers.csv",
        ),
        job(
            "merge",
            "select order_id, quantity, weight from orders full join shipments using (order_id) order by order_id",
            "orders.parquet",
            "shipments.parquet",
            ordered=True,
        ),
        job(
            "arrays",
            f"""select id, {" + ".join(f"{i + 1} * x{i}" for i in FEATURES)} as weighted,
                       {" + ".join(f"(x{i} > 0)::bigint" for i in FEATURES)} as positive from applicants""",
            "applicants.parquet",
        ),
        job(
            "packages",
            "select order_id, 2 + greatest(quantity * unit_price - 100, 0) * 0.015e0 as fee from orders",
            "orders.parquet",
        ),
        job(
            "formats",
            """select order_id, strftime(order_date, '%d/%m/%Y') as day, unit_price::decimal(10, 2)::varchar as price
               from orders""",
            "orders.parquet",
        ),
        job(
            "patterns",
            r"select id, regexp_extract(request, '([a-z]+)\?id=', 1) as page from requests",
            "requests.parquet",
        ),
    ]
}


def polars_peer(job: Job, data: Path, out: Path) -> Work:
    col = pl.col

    def scan(name: str) -> pl.LazyFrame:
        return pl.scan_parquet(data / f"{name}.parquet")

    plans = {
        "hash": lambda: (
            scan("orders").join(pl.scan_csv(data / "customers.csv"), on="customer_id").select("order_id", "country")
        ),
        "merge": lambda: (
            scan("orders")
            .join(scan("shipments"), on="order_id", how="full", coalesce=True)
            .select("order_id", "quantity", "weight")
            .sort("order_id")
        ),
        "arrays": lambda: scan("applicants").select(
            "id",
            weighted=pl.sum_horizontal((i + 1) * col(f"x{i}") for i in FEATURES),
            positive=pl.sum_horizontal(col(f"x{i}") > 0 for i in FEATURES),
        ),
        "packages": lambda: scan("orders").select(
            "order_id", fee=2 + (col("quantity") * col("unit_price") - 100).clip(0) * 0.015
        ),
        "formats": lambda: scan("orders").select(
            "order_id",
            day=col("order_date").dt.strftime("%d/%m/%Y"),
            price=col("unit_price").cast(pl.Decimal(10, 2)).cast(pl.String),
        ),
        "patterns": lambda: scan("requests").select("id", page=col("request").str.extract(r"([a-z]+)\?id=")),
    }
    return lambda: plans[job.name]().sink_parquet(out, compression="snappy")


if __name__ == "__main__":
    sys.exit(race.main(JOBS, PEERS | {"polars": polars_peer}, Path(__file__).parent / "ds2"))
