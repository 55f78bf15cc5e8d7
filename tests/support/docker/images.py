def with_health_check(engine, base, instruction):
    """An import takes no HEALTHCHECK, but a commit does."""
    container = engine.post("/containers/create", json={"Image": base}).json()["Id"]
    query = {"container": container, "changes": instruction}
    return engine.post("/commit", params=query).raise_for_status().json()["Id"]
