"""Check each result, then time gpuclust and the installed peers: whole public calls, warm, best of several.

With --device simulated nothing is timed: the table gives the launches, waits and instructions of each GPU job.
The exit status is 1 if a result is wrong or a call fails. A missed target is only reported.
"""

import argparse
import importlib.util
import re
import sys
from pathlib import Path

from benchmarks import devices, harness, jobs
from benchmarks.report import Report, Table, job_formats
from tests.support import simulated_gpu


def make_parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu", "simulated"], help="default: gpu if there is one, and otherwise cpu")
    add("--rows", metavar="N", type=int, help="the rows of each input on the simulated GPU (default: by its width)")
    add("--suite", choices=[*jobs.SUITES, "all"], default="targets", help="default: %(default)s")
    add("--only", metavar="REGEX", default="", help="run the jobs whose 'name input' matches, ignoring case")
    add("--list", action="store_true", help="name the jobs without running them")
    add("--no-peers", action="store_true", help="do not time other libraries")
    add("--hurry", action="store_true", help="time a peer once if it takes over half a second and does not compile")
    add("--repeats", metavar="N", type=int, default=5, help="warm runs, fewer for slow calls (default: %(default)s)")
    add("--markdown", metavar="FILE", type=Path, help="also write the results here")
    add("--profile", action="store_true", help="after the table, show where each job spends its time")
    return parser


def main():
    parser = make_parser()
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error(f"--repeats must be at least 1, got {options.repeats}")
    try:
        only = re.compile(options.only, re.IGNORECASE)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    if options.rows is not None and (options.device != "simulated" or options.rows < 1):
        parser.error("--rows needs --device simulated, and must be at least 1")
    device = open_device(options.device, parser)

    suites = jobs.SUITES if options.suite == "all" else [options.suite]
    chosen = [job for suite in suites for job in jobs.collect(suite, device) if only.search(job.title)]
    if not chosen:
        parser.error(f"no job of suite {options.suite!r} matches {options.only!r}; see --list")
    if options.list:
        print(*(job.title for job in chosen), sep="\n")
        return 0
    return count_jobs(chosen, options) if options.device == "simulated" else time_jobs(chosen, device, options)


def open_device(name, parser):
    if name == "simulated":
        if not importlib.util.find_spec("cupy"):
            parser.error('--device simulated needs the simulator: pip install -e ".[simulator]"')
        simulated_gpu.activate()
        return devices.Gpu()
    if name != "cpu" and devices.card_available():
        return devices.Gpu()
    if name == "gpu":
        parser.error("--device gpu needs CuPy and a CUDA device; without one, try --device simulated")
    return devices.Cpu()


def count_jobs(chosen, options):
    from benchmarks import counts

    formats = [*job_formats(chosen), ">8", ">6", ">9", ">17", ">16", ""]
    table = Table(counts.HEADER, counts.COLUMNS, formats, options.markdown)
    status = 0
    for job in chosen:
        if job.in_process:
            cells, is_right = counts.count(job, options.rows)
            table.add(cells)
            status |= not is_right
    return status


def time_jobs(chosen, device, options):
    report = Report(device, chosen, options.markdown)
    for job in chosen:
        report.add(harness.run(job, options.repeats, with_peers=not options.no_peers, hurry=options.hurry))
    report.summarise()

    # Last, because the CUDA profiler stays attached and would slow the launches of later timings.
    if options.profile:
        for job in chosen:
            if job.in_process:
                print(f"\n{job.title}", *harness.profile(job), sep="\n  ", flush=True)
    return int(any(outcome.error for outcome in report.outcomes))


if __name__ == "__main__":
    sys.exit(main())
