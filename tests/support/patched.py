"""`patch` without its figures, which would take most of a small run's time."""

from unittest import mock

import causalprobe as cp


def effects(table, out, model, **options):
    with mock.patch("causalprobe.patching.report.pictures", return_value=()):
        return cp.patch(table, out, model=model, **options).effects


def samples(table, out, model, **options):
    with mock.patch("causalprobe.patching.api._analyze"):
        cp.patch(table, out, model=model, **options)
    return cp.Run(out).samples()
