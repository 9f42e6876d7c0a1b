"""Four hospital systems, joined into one stream of events: learn the usual pathway, and find departures.

    python examples/hospital.py [PICTURE]

The patients are made up. Each system names its columns in its own way, as real ones do.
"""

import random
import sys
from collections import Counter
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

import ettflow

LACTATE = ettflow.Bins("result", edges=[2, 4], names=["normal", "raised", "critical"])  # mmol/L


def simulate(patients: range, neglected: frozenset[int] = frozenset()) -> dict[str, list[dict]]:
    """The records of the four systems. The `neglected` have a critical result, and are sent home."""
    rng = random.Random(patients.start)
    registration, triage, laboratory, wards = [], [], [], []
    for patient in patients:
        clock = datetime(2026, 3, 1) + timedelta(minutes=20 * patient)
        times = iter([clock := clock + timedelta(minutes=rng.randint(10, 50)) for _ in range(7)])
        lactate = 5.2 if patient in neglected else round(rng.lognormvariate(0.6, 0.6), 1)
        registration.append({"patient_id": patient, "arrived": next(times)})
        triage.append({"patient": patient, "seen": next(times), "urgent": rng.random() < lactate / 5})
        laboratory.append({"subject": f"P-{patient}", "reported": next(times), "result": lactate})
        if lactate >= 2 and patient not in neglected:
            ward = "intensive care" if lactate >= 4 else "general ward"
            wards.append({"patient": patient, "moved": next(times), "to": ward})
        wards.append({"patient": patient, "moved": next(times), "to": "home"})
    return {"registration": registration, "triage": triage, "laboratory": laboratory, "wards": wards}


def join(streams: dict[str, pa.Table]) -> dict[str, pa.Table]:
    """The preprocessor: gives the systems common column names. The detector puts their rows in time order."""
    names = {"patient_id": "patient", "subject": "patient"}
    names |= dict.fromkeys(["arrived", "seen", "reported", "moved"], "time")
    joined = {}
    for system, table in streams.items():
        table = table.rename_columns([names.get(name, name) for name in table.column_names])
        patient = pc.replace_substring(table["patient"].cast(pa.string()), "P-", "")
        joined[system] = table.drop_columns("patient").append_column("patient", patient)
    return joined


def classify(events: pa.Table) -> pa.ChunkedArray:
    """The classifier: one symbol for each event, worked out on whole columns."""
    lactate = pc.binary_join_element_wise("lactate", LACTATE(events).cast(pa.string()), " ")
    triage = pc.if_else(events["urgent"], "triage urgent", "triage routine")
    return pc.coalesce(lactate, triage, events["to"], events["stream"])


def main(picture: str = "hospital.svg") -> None:
    detector = ettflow.Detector(symbol=classify, key="patient", time="time", preprocess=join)
    detector.learn(simulate(range(2000)), complete=True)
    detector.set_output("needed intensive care", symbol="intensive care")
    print(f"Drew {picture}: {detector.plot(picture).caption}")

    today = simulate(range(2000, 2070), neglected=frozenset({2013, 2048}))
    for output, patients in Counter(detector.detect(today).alerts["output"].to_pylist()).items():
        print(f"{patients} of today's patients {output}.")
    for message in detector.monitor(today, complete=True).anomalies["message"].to_pylist():
        print(f"Patient {message}")


if __name__ == "__main__":
    main(*sys.argv[1:])
