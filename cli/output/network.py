"""What `covey network check` prints."""

from collections import Counter
from collections.abc import Iterator

from covey.cli.output.text import clean, indented
from covey.schemas.api.network import NetworkCheck

_MOST_OF_A_CAUSE = 10


def check_lines(report: NetworkCheck) -> Iterator[str]:
    yield clean(report.summary)
    seen = Counter[str]()
    for finding in report.findings:
        seen[finding.cause] += 1
        if seen[finding.cause] <= _MOST_OF_A_CAUSE:
            yield clean(f"{'Warning: ' * finding.warning}{finding.message}")
            if finding.cure:
                yield indented(clean(finding.cure))
    if more := sum(max(0, count - _MOST_OF_A_CAUSE) for count in seen.values()):
        yield f"There are {more} more like these. `-o json` lists them all."
