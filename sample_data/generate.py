"""Generate the sample files, with planted anomalies: python sample_data/generate.py [FOLDER]."""

import csv
import json
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

START = datetime(2026, 3, 2)


def moment(seconds):
    return (START + timedelta(seconds=float(seconds))).strftime("%Y-%m-%dT%H:%M:%SZ")


def wander(rng, count, memory):
    """Autocorrelated noise with unit spread."""
    values = rng.normal(size=count)
    for at in range(1, count):
        values[at] = memory * values[at - 1] + np.sqrt(1 - memory**2) * values[at]
    return values


def servers(rng):
    """Three hosts, every five minutes for two and a half days."""
    count, hosts = 720, {}
    day = np.sin(2 * np.pi * np.arange(count) / 288)
    for host, (cpu, mem, latency) in {
        "web-1": (35, 52, 80),
        "web-2": (45, 61, 95),
        "db-1": (20, 83, 12),
    }.items():
        load = 0.6 * day + wander(rng, count, 0.5)
        hosts[host] = {
            "cpu": cpu + 3 * load + rng.normal(0, 1, count),
            "mem": mem + 0.8 * wander(rng, count, 0.7),
            "latency_ms": latency * np.exp(0.04 * load + rng.normal(0, 0.05, count)),
            "read": 12 * np.exp(rng.normal(0, 0.12, count)),
            "write": 30 + 2 * load + rng.normal(0, 2, count),
            "label": np.zeros(count, bool),
        }
    for host, field, start, length, value in [
        ("web-1", "cpu", 310, 3, 97),
        ("db-1", "latency_ms", 455, 2, 64),
        ("web-2", "mem", 540, 4, 88),
        ("db-1", "write", 660, 1, 140),
    ]:
        hosts[host][field][start : start + length] = value + rng.normal(0, 1, length)
        hosts[host]["label"][start : start + length] = True
    for at in range(count):
        for host, series in hosts.items():
            row = {name: round(float(values[at]), 1) for name, values in series.items()}
            yield {
                "timestamp": moment(300 * at),
                "host": host,
                **{name: row[name] for name in ("cpu", "mem", "latency_ms")},
                "disk": {"read": row["read"], "write": row["write"]},
                "label": bool(row["label"]),
            }


def scrapes(rng):
    """A shop's metrics in Prometheus' text format, once a minute for four hours."""
    totals = {handler: np.zeros(2) for handler in ("/", "/pay")}
    for at in range(240):
        time = round(1000 * ((START - datetime(1970, 1, 1)).total_seconds() + 60 * at))
        yield f"# TYPE queue_length gauge\nqueue_length {rng.poisson(20)} {time}"
        yield "# TYPE request_seconds histogram"
        for handler, total in totals.items():
            is_slow = handler == "/pay" and 200 <= at < 205
            waits = rng.gamma(4, 0.2 if is_slow else 0.05, rng.poisson(300))
            total += len(waits), waits.sum()
            labels = f'handler="{handler}"'
            yield f'request_seconds_bucket{{{labels},le="+Inf"}} {total[0]:.0f} {time}'
            yield f"request_seconds_sum{{{labels}}} {total[1]:.3f} {time}"
            yield f"request_seconds_count{{{labels}}} {total[0]:.0f} {time}"


def sensors(rng):
    """A pump, once a second. A valve closes partly, and later a bearing runs rough."""
    count = 2400
    vibration = 0.21 + rng.normal(0, 0.004, count)
    flow = 32 + 0.3 * wander(rng, count, 0.3)
    current = 1.2 + 0.05 * (flow - 32) + rng.normal(0, 0.04, count)
    pressure = 2.4 + rng.normal(0, 0.08, count)
    temperature = 68 + 0.4 * wander(rng, count, 0.99) + rng.normal(0, 0.05, count)
    label = np.zeros(count, int)
    flow[1300:1380] -= 2.0
    pressure[1300:1380] += 0.25
    vibration[2000:2060] += 0.022
    label[1300:1380] = label[2000:2060] = 1
    for at in range(count):
        yield {
            "timestamp": moment(at),
            "vibration": round(vibration[at], 4),
            "current": round(current[at], 3),
            "pressure": round(pressure[at], 2) if rng.random() > 0.01 else "",
            "flow": round(flow[at], 2),
            "temperature": round(temperature[at], 2),
            "label": label[at],
        }


def transactions(rng):
    """Card payments. The frauds are large, far from home, and of unusual kinds."""
    shops = {"grocery": 3.3, "fuel": 3.8, "restaurant": 3.2, "pharmacy": 2.7, "clothing": 4.0}
    frauds = {640: "BR", 1015: "NG", 1480: "VN", 1730: "US", 2210: "TH", 2480: "MX", 2790: "KZ"}
    seconds = rng.exponential(90, 3000).cumsum()
    for at in range(3000):
        shop = rng.choice(list(shops), p=[0.4, 0.2, 0.2, 0.1, 0.1])
        row = {
            "timestamp": moment(seconds[at]),
            "transaction_id": f"{rng.integers(10**9):09d}",
            "amount": f"{rng.lognormal(shops[shop], 0.45):.2f}",
            "distance_km": f"{rng.lognormal(1.4, 0.6):.1f}",
            "merchant": shop,
            "country": rng.choice(["DE", "AT", "NL"], p=[0.85, 0.1, 0.05]),
            "channel": rng.choice(["chip", "contactless", "online"], p=[0.3, 0.55, 0.15]),
            "is_fraud": int(at in frauds),
        }
        if at in frauds:
            row |= {"amount": f"{rng.uniform(1500, 4000):.2f}", "country": frauds[at]}
            row |= {"distance_km": f"{rng.uniform(4000, 9000):.1f}", "channel": "online"}
            row["merchant"] = rng.choice(["jewellery", "electronics", "casino", "clothing"])
        yield row


def access_logs(rng):
    """A web shop's requests, with a few probes by scanners."""
    paths = ["/", "/search", "/products/{}", "/products/{}/reviews", "/cart", "/api/orders/{}"]
    agents = ["Firefox/148.0", "Chrome/146.0", "Safari/26.3", "ShopApp/4.2"]
    probes = {
        900: ("GET", "/wp-admin/setup-config.php", 404, "zgrab/0.x"),
        1350: ("PROPFIND", "/webdav/backup", 405, "DavClient"),
        1800: ("GET", "/.git/config", 403, "curl/8.5"),
        2300: ("DELETE", "/admin/users/all", 401, "python-requests/2.32"),
    }
    seconds = rng.exponential(2, 2500).cumsum()
    for at in range(2500):
        path = rng.choice(paths, p=[0.2, 0.15, 0.35, 0.1, 0.1, 0.1])
        method = "POST" if path in paths[4:] and rng.random() < 0.5 else "GET"
        status = int(rng.choice([200, 304, 404], p=[0.88, 0.09, 0.03]))
        usual = (method, path.format(rng.integers(1, 9999)), status, rng.choice(agents))
        row = dict(zip(("method", "path", "status", "agent"), probes.get(at, usual), strict=True))
        size = int(rng.lognormal(8.5, 0.5))
        yield {"timestamp": moment(seconds[at]), **row, "bytes": size, "label": at in probes}


def text_logs(rng):
    """A service's log. The planted lines are the only ones at level FATAL."""
    usual = [
        "INFO request {} served in {} ms",
        "INFO cache hit for user {} after {} ms",
        "INFO worker {} picked up job {}",
        "DEBUG pool has {} idle connections of {}",
        "WARN slow query on shard {} took {} ms",
    ]
    planted = {
        700: "FATAL out of memory: killed process 4112 (indexer)",
        1240: "FATAL certificate verification failed: peer identity expired",
        1810: "FATAL disk /dev/sdb1 remounted read-only, journal aborted",
    }
    seconds = rng.exponential(1, 2000).cumsum()
    for at in range(2000):
        line = rng.choice(usual, p=[0.45, 0.25, 0.15, 0.1, 0.05]).format(*rng.integers(1, 999, 2))
        yield f"{moment(seconds[at])} {planted.get(at, line)}"


def access_log(rng):
    """Five hours of a web shop. Requests fail at 02:30, and none comes from 03:40 to 03:48."""
    paths = ["/", "/search?q={}", "/products/{}", "/cart", "/api/orders/{}"]
    agents = ["Firefox/148.0", "Chrome/146.0", "ShopApp/4.2"]
    for minute in (*range(220), *range(228, 300)):
        for second in np.sort(rng.integers(60, size=rng.poisson(16))):
            status = rng.choice([200, 304, 404], p=[0.88, 0.09, 0.03])
            status = 500 if 150 <= minute < 154 and rng.random() < 0.5 else status
            path = rng.choice(paths, p=[0.2, 0.2, 0.4, 0.1, 0.1]).format(rng.integers(1, 9999))
            time = f"02/Mar/2026:{minute // 60:02}:{minute % 60:02}:{second:02} +0000"
            yield (
                f'198.51.100.{rng.integers(1, 255)} - - [{time}] "GET {path} HTTP/1.1" {status} '
                f'{rng.integers(2000, 6000)} "-" "{rng.choice(agents)}" '
                f"{rng.uniform(0.02, 0.09):.3f}"
            )


def auth_log(rng):
    """Five hours of logins. Someone guesses passwords at 03:00, and memory runs out at 04:10."""
    usual = [
        "sshd[{0}]: Accepted publickey for {1} from 192.0.2.{2} port {0} ssh2",
        "sshd[{0}]: pam_unix(sshd:session): session closed for user {1}",
        "CRON[{0}]: pam_unix(cron:session): session opened for user {1}(uid={2}) by (uid=0)",
        "sshd[{0}]: Failed password for {1} from 192.0.2.{2} port {0} ssh2",
    ]
    for minute in range(300):
        kinds = rng.choice(usual, rng.poisson(5), p=[0.35, 0.35, 0.25, 0.05]).tolist()
        kinds += usual[-1:] * 120 * (minute == 180)
        kinds += ["kernel: Out of memory: Killed process {0} (indexer)"] * (minute == 250)
        for kind, second in zip(kinds, np.sort(rng.integers(60, size=len(kinds))), strict=True):
            user, numbers = rng.choice(["deploy", "backup", "root"]), rng.integers(10, 250, 2)
            time = f"2026-03-02T{minute // 60:02}:{minute % 60:02}:{second:02}+00:00"
            yield f"{time} web-1 {kind.format(200 * numbers[0], user, numbers[1])}"


def fleet(rng):
    """Twenty hosts for two hours. One runs hot all along, and from 01:00 all are busier."""
    for minute in range(120):
        for host in range(1, 21):
            cpu = rng.normal(30, 3) + 55 * (host == 13) + 10 * (minute >= 60)
            yield {"time": moment(60 * minute), "host": f"web-{host}", "cpu": round(cpu, 1)}


def robot(rng):
    """A three-joint arm at about 50 Hz. It hits something twice."""
    count = 2000
    time = np.cumsum(rng.uniform(0.018, 0.022, count))
    rates, reach = np.array([1.1, 1.7, 2.3]), np.array([0.9, 0.6, 0.4])
    position = reach * np.sin(time[:, None] * rates)
    velocity = reach * rates * np.cos(time[:, None] * rates)
    torque = 4 * np.cos(position) - 1.5 * rates**2 * position + 0.8 * velocity
    torque += rng.normal(0, 0.05, torque.shape)
    position += rng.normal(0, 2e-5, position.shape)
    label = np.zeros(count, bool)
    for start, joint in ((1100, 1), (1650, 2)):
        position[start : start + 3, joint] -= [0.004, 0.006, 0.003]
        torque[start : start + 3, joint] += [2.0, 3.0, 1.5]
        label[start : start + 6] = True
    for at in range(count):
        yield {
            "t": round(time[at], 6),
            "q": position[at].round(6).tolist(),
            "torque": torque[at].round(3).tolist(),
            "label": bool(label[at]),
        }


def wide(rng):
    """200 channels that follow four hidden factors. A faulty one stays in range, but strays."""
    count, channels = 700, 200
    values = rng.normal(size=(count, 4)) @ rng.normal(0, 10, (4, channels))
    values += rng.normal(0, 1, values.shape)
    faults = {380: 17, 505: 120, 640: 188}
    for at, channel in faults.items():
        values[at, channel] -= np.sign(values[at, channel]) * 30
    for at in range(count):
        cells = {f"c{n:03d}": round(value) for n, value in enumerate(values[at])}
        yield cells | {"label": int(at in faults)}


def engines(rng, count, faults):
    """Test-bench readings of engines; a faulty one runs hot or shakes."""
    faulty = set(rng.choice(count, faults, replace=False).tolist())
    for at in range(count):
        heat, vibration = rng.normal(82, 1.2), rng.normal(3.1, 0.25)
        if at in faulty:
            excess = rng.uniform(3, 7) * np.eye(2)[rng.integers(2)]
            heat, vibration = heat + 1.2 * excess[0], vibration + 0.25 * excess[1]
        yield {"heat": round(heat, 2), "vibration": round(vibration, 3), "label": int(at in faulty)}


FILES = {
    "servers.jsonl": servers,
    "sensors.csv": sensors,
    "transactions.csv": transactions,
    "access_logs.jsonl": access_logs,
    "text_logs.log": text_logs,
    "robot.jsonl": robot,
    "wide.csv": wide,
    "engines_train.csv": lambda rng: engines(rng, 500, 0),
    "engines_validation.csv": lambda rng: engines(rng, 400, 20),
    "scrapes.prom": scrapes,
    "access.log": access_log,
    "auth.log": auth_log,
    "fleet.jsonl": fleet,
}


def main(folder):
    for seed, (name, generate) in enumerate(FILES.items()):
        rows = list(generate(np.random.default_rng(seed)))
        with (folder / name).open("w", newline="") as file:
            if name.endswith(".csv"):
                writer = csv.DictWriter(file, rows[0], lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
            else:
                as_json = json.JSONEncoder(separators=",:").encode
                as_line = as_json if name.endswith(".jsonl") else str
                file.writelines(as_line(row) + "\n" for row in rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
