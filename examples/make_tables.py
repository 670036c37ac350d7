"""Writes the generated tables that docs/recipes.md uses. Each function shows the true model."""

from pathlib import Path

import numpy as np
import pandas as pd


def customers(random, n=1500):
    months, calls = random.integers(1, 72, n), random.poisson(1.5, n)
    plan = random.choice(["monthly", "yearly"], n, p=[0.6, 0.4])
    bill = random.gamma(9, 6, n).round()
    risk = -2 + 2 * np.exp(-months / 8) + 2.2 * (calls > 3) + 0.9 * (plan == "monthly")
    left = random.random(n) < 1 / (1 + np.exp(-risk))
    return {
        "months": months,
        "calls": calls,
        "plan": plan,
        "bill": bill,
        "left": np.where(left, "yes", "no"),
    }


def policies(random, n=2000):
    age, years = random.integers(18, 80, n), random.uniform(0.2, 3, n).round(1)
    area = random.choice(["country", "town", "city"], n)
    rate = (
        0.4
        * np.exp(-0.015 * (age - 40))
        * np.select([area == "city", area == "town"], [1.6, 1.2], 1)
    )
    return {"age": age, "area": area, "years": years, "claims": random.poisson(rate * years)}


def sales(random, n=900):
    day, offer = pd.date_range("2024-01-01", periods=n), random.random(n) < 0.15
    cycles = 40 * (day.day_of_week == 5) + 25 * np.sin(2 * np.pi * day.day_of_year / 365)
    units = 200 + 0.05 * np.arange(n) + cycles + 30 * offer + random.normal(0, 10, n)
    return {"day": day, "offer": np.where(offer, "yes", "no"), "units": np.round(units).astype(int)}


def pupils(random, n_schools=40, size=20):
    school = np.repeat(np.arange(n_schools), size)
    before, tutored = random.normal(50, 10, len(school)).round(), school % 2
    score = 15 + 0.7 * before + 4 * tutored + random.normal(0, 4, n_schools)[school]
    score += random.normal(0, 6, len(school))
    return {"school": school, "tutored": tutored, "before": before, "score": score.round()}


def genes(random, n=80, d=300):
    levels = random.normal(size=(n, d)).round(1)
    response = levels[:, [6, 41, 199]] @ [3, -2, 1.5] + random.normal(size=n)
    return {f"gene{at + 1}": levels[:, at] for at in range(d)} | {"response": response.round(2)}


if __name__ == "__main__":
    for table in (customers, policies, sales, pupils, genes):
        frame = pd.DataFrame(table(np.random.default_rng(0)))
        frame.to_csv(Path(__file__).with_name(f"{table.__name__}.csv"), index=False)
