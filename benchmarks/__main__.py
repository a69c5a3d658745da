"""Check each result, then time gpuclust and the installed peers: whole public calls, warm, best of several.

The exit status is 1 if a result is wrong or a call fails. A missed target is only reported.
"""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import devices, harness, jobs
from benchmarks.report import Report


def make_parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu"], help="default: gpu if there is one")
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
    use_gpu = options.device != "cpu" and devices.gpu_available()
    if options.device == "gpu" and not use_gpu:
        parser.error("--device gpu needs CuPy and a CUDA device")
    device = devices.Gpu() if use_gpu else devices.Cpu()

    suites = jobs.SUITES if options.suite == "all" else [options.suite]
    chosen = [job for suite in suites for job in jobs.collect(suite, device) if only.search(job.title)]
    if not chosen:
        parser.error(f"no job of suite {options.suite!r} matches {options.only!r}; see --list")
    if options.list:
        print(*(job.title for job in chosen), sep="\n")
        return 0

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
