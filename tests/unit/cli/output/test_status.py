from covey.cli.output.status import _render
from covey.schemas.api.job_reports import JobHealth, JobReport
from covey.schemas.base import to_data


def test_among_thousands_of_jobs_the_failing_one_comes_first_and_the_rest_are_counted():
    healths = [*[JobHealth.HEALTHY] * 4999, JobHealth.FAILING]
    jobs = [
        to_data(JobReport(name=f"job-{number}", namespace="default", health=health))
        for number, health in enumerate(healths)
    ]
    report = {"items": [], "controllers": [], "jobs": jobs}
    lines = _render(report, None, None).splitlines()
    assert lines[1].split()[:2] == ["job-4999", "failing"]
    assert lines[21:] == ["And 4980 more jobs: 4980 healthy. Use -o wide to list all."]
    assert len(_render(report, None, "wide").splitlines()) == 5001
