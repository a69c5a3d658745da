"""The table of results, printed and written a row at a time so that an interrupted run keeps what it has."""

import math
import platform
import time
from collections import Counter
from importlib import metadata

from threadpoolctl import threadpool_info

import gpuclust

PACKAGES = ["numpy", "scipy", "numba", "scikit-learn", "pydpc", "dbscan", "torch", "pykeops", "flashlib"]
COLUMNS = ["job", "input", "ours", "fastest peer", "its time", "ratio", "target", "result", "peak", "notes"]


class Table:
    """Prints each row in columns of the given formats, and adds it to the Markdown file if there is one."""

    def __init__(self, header, columns, formats, markdown=None):
        self.formats = formats
        self.markdown = markdown
        if markdown:
            markdown.write_text("".join(f"- {line}\n" for line in header) + "\n", encoding="utf-8")
        print(*header, "", sep="\n")
        self.add(columns)
        self._append_markdown(["---"] * len(columns))

    def add(self, cells):
        print("  ".join(map(format, cells, self.formats)).rstrip(), flush=True)
        self._append_markdown(cells)

    def _append_markdown(self, cells):
        if self.markdown:
            with self.markdown.open("a", encoding="utf-8") as file:
                file.write("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n")


def job_formats(jobs):
    """The formats of the first two columns, which are as wide as the longest name and input."""
    return [f"<{max(len(job.name) for job in jobs)}", f"<{max(len(job.data.title) for job in jobs)}"]


class Report:
    """The table of measured times, and its summary."""

    def __init__(self, device, jobs, markdown=None):
        self.outcomes = []
        self.start = time.perf_counter()
        rival = max(len(rival) for job in jobs for rival in [COLUMNS[3], *job.peers, *job.baselines])
        formats = [*job_formats(jobs), ">9", f"<{rival}", ">9", ">7", ">10", "<9", ">9", ""]
        self.table = Table(_header(device), COLUMNS, formats, markdown)

    def add(self, outcome):
        self.outcomes.append(outcome)
        job = outcome.job
        rival, rival_seconds = outcome.fastest_rival
        slower = [f"{name} {_time(seconds)}" for name, seconds in outcome.rivals.items() if name != rival]
        self.table.add(
            [
                job.name,
                job.data.title,
                _time(outcome.seconds),
                rival,
                _time(rival_seconds),
                _ratio(rival_seconds / outcome.seconds),
                job.target.text if job.target else "-",
                outcome.verdict,
                "-" if math.isnan(outcome.peak_bytes) else f"{outcome.peak_bytes / 1e6:,.0f} MB",
                "; ".join(outcome.notes + slower),
            ]
        )

    def summarise(self):
        counts = Counter(outcome.verdict for outcome in self.outcomes)
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        print(f"\n{verdicts}; {time.perf_counter() - self.start:.0f} s in all", flush=True)
        if ratios := self._ratios_to_peers():
            print(f"Of {len(ratios)} jobs over 5 ms, the median is {_ratio(ratios[len(ratios) // 2][0])}. The worst:")
            print(*(f"{_ratio(ratio):>8}  {title}" for ratio, title in ratios[:15]), sep="\n", flush=True)

    def _ratios_to_peers(self):
        timed = [found for found in self.outcomes if found.seconds > 5e-3 and found.fastest_rival[0] in found.job.peers]
        return sorted((found.fastest_rival[1] / found.seconds, found.job.title) for found in timed)


def _header(device):
    versions = [f"gpuclust {gpuclust.__version__}", f"Python {platform.python_version()}"]
    versions += [
        f"{name} {found.version}" for name in PACKAGES for found in list(metadata.distributions(name=name))[:1]
    ]
    blas = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'own')} kernel, "
        f"{pool['num_threads']} threads)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    memory = "held from CuPy's pool" if device.is_gpu else "resident above the start of the call"
    return [
        f"Hardware: {device.describe()}",
        f"Versions: {', '.join(versions)}",
        f"BLAS: {'; '.join(sorted(blas)) or 'not detected'}",
        f"Ratio: the peer's time over ours. Peak: memory {memory}, the result included.",
    ]


def _time(seconds):
    if math.isnan(seconds):
        return "-"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.999 else f"{seconds:,.2f} s"


def _ratio(ratio):
    if math.isnan(ratio):
        return "-"
    factor = max(ratio, 1 / ratio)
    return ("" if ratio >= 1 else "1/") + (f"{factor:.3g}x" if factor < 100 else f"{factor:,.0f}x")
