"""A strict reader of Prometheus's text format."""

import re

LABEL = r'([a-z_]+)="((?:[^"\\\n]|\\["\\n])*)"'
SAMPLE = re.compile(rf"([a-z0-9_]+)(?:\{{((?:{LABEL},?)*)\}})? ([\d.]+)")


def read_metrics(text):
    """For each name, without our prefix, a list of labels and values."""
    families, name = {}, None
    assert text.endswith("\n")
    lines = iter(text[:-1].split("\n"))
    for line in lines:
        if line.startswith("# HELP "):
            name = line.split()[2]
            kind = "counter" if name.endswith("_total") else "gauge"
            assert next(lines) == f"# TYPE {name} {kind}"
            samples = []
            assert families.setdefault(
                name.removeprefix("slingstone_nfs_"), samples) is samples
            continue
        sample = SAMPLE.fullmatch(line)
        assert sample and sample[1] == name, line
        labels = {label: re.sub(r"\\(.)", r"\1", value)
                  for label, value in re.findall(LABEL, sample[2] or "")}
        assert labels not in [earlier for earlier, _ in samples], line
        samples.append((labels, float(sample[5])))
    return families
