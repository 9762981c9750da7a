"""How well templates match the kinds of message that Loghub's makers labelled."""

import io
import subprocess

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from timing import ONAD, heading, row

FIRST_JUDGED = 300


def loghub(folder, is_wanted):
    accuracies, firsts = [], []
    for path in sorted(folder.glob("**/*_2k.log_structured.csv")):
        if not is_wanted(path.name.partition(".")[0]):
            continue
        log = pd.read_csv(path, dtype=str, keep_default_na=False)
        words = ["run", "--format", "lines", "--with", "template", "--output-format", "jsonl"]
        messages = "".join(log["Content"] + "\n").encode()
        done = subprocess.run([*ONAD, *words], input=messages, capture_output=True, check=True)
        log["ours"] = pd.read_json(io.BytesIO(done.stdout), lines=True)["onad_template_id"]
        # A line is right if its template has all the lines of its kind, and no others.
        pairs = (("EventId", "ours"), ("ours", "EventId"))
        is_right = [log.groupby(one)[other].transform("nunique") == 1 for one, other in pairs]
        accuracies.append(np.all(is_right, axis=0).mean())
        firsts.append([~log[name].duplicated()[FIRST_JUDGED:] for name in pairs[0]])
    heading("logs", "grouping accuracy", "F1 of new kinds")
    row(str(len(firsts)), f"{np.mean(accuracies):.3f}", f"{f1_score(*np.hstack(firsts)):.3f}")
