def checks(ended):
    return {check["name"]: check for check in ended.json}


def test_doctor_asks_the_named_model_and_prints_no_key(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hunter2")
    ended = cli("doctor", "--json", *server.flags)
    assert (ended.code, len(server.requests)) == (0, 1)
    assert checks(ended)["model"]["detail"] == "openai:big answers"
    assert {"sandbox", "chromium", "extra local"} <= set(checks(ended))
    assert "extra dev" not in checks(ended)
    assert "OPENAI_API_KEY" in ended.out
    assert "hunter2" not in ended.out


def test_doctor_fails_with_the_mend_for_what_would_stop_a_run(cli, server, project, monkeypatch):
    server.script = lambda body: 401
    monkeypatch.setenv("DEPUTE_HOME", str(project / "tools.py"))
    ended = cli("doctor", "--json", *server.flags)
    problems = {c["name"]: c["detail"] for c in ended.json if c["status"] == "problem"}
    assert ended.code == 1
    assert "OPENAI_API_KEY" in problems["model"]
    assert "DEPUTE_HOME" in problems["runs"]
