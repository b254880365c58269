"""Which model a run gets, with which key, at which price."""

import datetime
import json
import shlex
import shutil
import ssl
import subprocess
import sys

import httpx
import pytest

from models.rig import Server, refusal, says, user
from treadle.models import providers
from treadle.models.base import AssistantMessage, ModelError
from treadle.models.catalog import key_variables
from treadle.protocol.errors import Problem
from treadle.tools.network import proxy_for

pytestmark = pytest.mark.asyncio

KEY = "sk-0123456789abcdef"


async def refused(rig, env=None, **config):
    with pytest.raises(Problem) as caught:
        await rig.ask(await rig.open(env, **config))
    return caught.value.reason, str(caught.value)


@pytest.mark.parametrize(
    ("env", "config", "name"),
    [
        ({"GROQ_API_KEY": KEY, "OPENAI_API_KEY": KEY}, {}, "openai/gpt-6.2-sol"),
        ({"GROQ_API_KEY": KEY, "OPENAI_API_KEY": " "}, {}, "groq/openai/gpt-oss-120b"),
        ({}, {"providers": {"deepseek": {"api_key_command": "x"}}}, "deepseek/deepseek-v4-pro"),
        ({}, {"model": " OpenAI/My-Model "}, "openai/My-Model"),
        ({}, {"model": "anthropic"}, "anthropic/claude-sonnet-5-6"),
        ({}, {"model": "local"}, providers.STARTER),
        ({"GROQ_API_KEY": KEY}, {"providers": {"half": {}}}, "groq/openai/gpt-oss-120b"),
    ],
)
async def test_the_model_that_is_chosen(rig, env, config, name):
    assert rig.models.name(rig.settings(env, **config)) == name


async def test_with_no_key_it_is_the_starter_or_a_fix_to_paste(rig, monkeypatch):
    monkeypatch.setattr(providers, "has_local_extra", lambda: True)
    assert rig.models.name(rig.settings()) == providers.STARTER
    monkeypatch.setattr(providers, "has_local_extra", lambda: False)
    for config in ({}, {"model": "local/a.gguf"}):
        reason, message = await refused(rig, **config)
        assert reason == "no-model"
        assert f"{shlex.quote(sys.executable)} -m pip install" in message
        assert "xllamacpp" in message and "treadle[" not in message


@pytest.mark.parametrize(
    ("env", "model", "reason", "words"),
    [
        ({}, "gpt-4o", "bad-config", "provider/model"),
        ({}, "openai/", "bad-config", "provider/model"),
        ({}, "nobody/m", "bad-config", "[providers.nobody]"),
        ({}, "groq/m", "auth", "export GROQ_API_KEY="),
        ({"GROQ_API_KEY": "a\nb"}, "groq/m", "auth", "GROQ_API_KEY holds characters"),
        ({"OPENAI_BASE_URL": "localhost:80"}, "openai/m", "bad-config", "OPENAI_BASE_URL must be"),
        ({"OPENAI_BASE_URL": "http://a:b"}, "openai/m", "bad-config", "OPENAI_BASE_URL must be"),
        ({}, "script/none.json", "bad-config", "no such file"),
    ],
)
async def test_bad_settings_name_the_fix(rig, env, model, reason, words):
    with pytest.raises(ModelError) as caught:
        await rig.open(env, model=model)
    assert caught.value.reason == reason
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("provider", "path", "target", "header", "value"),
    [
        ("openai", "/v1/", "/v1/chat/completions", "authorization", f"Bearer {KEY}"),
        (
            "openai",
            "/x/chat/completions?v=1",
            "/x/chat/completions?v=1",
            "authorization",
            f"Bearer {KEY}",
        ),
        ("anthropic", "", "/v1/messages", "x-api-key", KEY),
        ("anthropic", "/v1", "/v1/messages", "x-api-key", KEY),
    ],
)
async def test_address_and_key_from_the_environment(rig, provider, path, target, header, value):
    rig.server.responses = [refusal(401, "no")]
    name = provider.upper()
    env = {f"{name}_BASE_URL": rig.server.address + path, f"{name}_API_KEY": f"{KEY}\r\n"}
    reason, message = await refused(rig, env, model=f"{provider}/m")
    assert reason == "auth" and f"{name}_API_KEY" in message
    assert (rig.server.seen[0].target, rig.server.seen[0].headers[header]) == (target, value)
    assert rig.secrets.found_in(KEY)


async def test_a_key_never_goes_to_an_address_from_another_source(rig):
    rig.server.responses = [says("a")]
    from_config = {"openai": {"base_url": rig.server.address}}
    await rig.ask(await rig.open({"OPENAI_API_KEY": KEY}, model="openai/m", providers=from_config))
    secret = {"openai": {"api_key_command": f"echo {KEY}", "headers": {"x-key": KEY}}}
    env = {"OPENAI_BASE_URL": rig.server.address}
    await rig.ask(await rig.open(env, model="openai/m", providers=secret))
    assert [KEY in str(seen.headers) for seen in rig.server.seen] == [False, False]


async def test_key_variables_include_those_that_config_names(rig):
    found = key_variables(rig.settings(providers={"mine": {"api_key_env": "MINE"}}))
    assert {"MINE", "OPENAI_API_KEY", "NVIDIA_API_KEY"} <= found


async def test_a_key_command_runs_once_and_again_when_its_key_is_refused(rig):
    count = rig.workspace / "count"
    command = f"printf x >> '{count}'; echo {KEY}$(cat '{count}'); echo a second line"
    responses = says("a"), says("b"), refusal(401, "expired"), says("c")
    for _ in range(3):
        await rig.ask(await rig.speaking("chat", *responses, api_key_command=command))
    sent = [seen.headers["authorization"].removeprefix(f"Bearer {KEY}") for seen in rig.server.seen]
    assert sent == ["x", "x", "x", "xx"]
    assert rig.secrets.found_in(f"{KEY}xx")


@pytest.mark.parametrize(
    ("command", "words"), [("echo locked >&2; exit 3", "status 3. locked"), ("true", "no key")]
)
async def test_a_key_command_that_fails(rig, command, words):
    with pytest.raises(ModelError, match=words) as caught:
        await rig.speaking("chat", api_key_command=command)
    assert caught.value.reason == "auth"


async def test_a_header_cannot_smuggle_another(rig):
    with pytest.raises(ModelError, match=r"providers\.test\.headers") as caught:
        await rig.speaking("chat", headers={"x": "a\r\nb: c"})
    assert caught.value.reason == "bad-config"


async def test_the_callers_proxy_is_used(rig):
    rig.server.responses = [says("a")]
    env = {"OPENAI_BASE_URL": "http://model.invalid/v1", "HTTP_PROXY": rig.server.address}
    await rig.ask(await rig.open(env, model="openai/m"))
    assert rig.server.seen[0].target == "http://model.invalid/v1/chat/completions"


@pytest.mark.parametrize(
    ("address", "env", "proxy"),
    [
        ("https://a.invalid", {"https_proxy": "p:1", "ALL_PROXY": "q:1"}, "http://p:1"),
        ("https://a.invalid", {"HTTP_PROXY": "p:1"}, None),
        ("https://b.a.invalid", {"ALL_PROXY": "p:1", "NO_PROXY": "x, *.a.invalid"}, None),
        ("https://ba.invalid", {"ALL_PROXY": "p:1", "NO_PROXY": "a.invalid"}, "http://p:1"),
        ("https://a.invalid", {"ALL_PROXY": "p:1", "no_proxy": "*"}, None),
        ("http://localhost:1", {"ALL_PROXY": "p:1"}, None),
    ],
)
async def test_which_proxy(address, env, proxy):
    assert proxy_for(httpx.URL(address), env) == proxy


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, for a certificate")
async def test_tls_is_verified_against_the_callers_authorities(rig):
    certificate, key = rig.workspace / "cert.pem", rig.workspace / "key.pem"
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with Server([says("a")]).listening(tls) as server:
        env = {"OPENAI_BASE_URL": f"https://127.0.0.1:{server.port}"}
        reason, message = await refused(rig, env, model="openai/m")
        assert reason == "unreachable" and "SSL_CERT_FILE" in message
        reason, message = await refused(rig, env | {"SSL_CERT_FILE": str(key)}, model="openai/m")
        assert reason == "bad-config" and str(key) in message
        env["SSL_CERT_FILE"] = str(certificate)
        await rig.ask(await rig.open(env, model="openai/m"))
        env["OPENAI_BASE_URL"] = f"https://localhost:{server.port}"
        assert "mismatch" in (await refused(rig, env, model="openai/m"))[1]
        assert len(server.seen) == 1


@pytest.mark.parametrize("read", [1000, 500_000])
async def test_prices_agree_with_the_library_in_each_tier(rig, read):
    import genai_prices

    details = {"cached_tokens": 600, "cache_write_tokens": 100}
    rig.server.responses = [
        says("a", prompt_tokens=read, completion_tokens=50, prompt_tokens_details=details)
    ]
    model = await rig.open({"OPENAI_BASE_URL": rig.server.address}, model="openai/gpt-6.2-sol")
    usage = (await rig.ask(model)).usage
    counts = genai_prices.Usage(
        input_tokens=read, output_tokens=50, cache_read_tokens=600, cache_write_tokens=100
    )
    theirs = genai_prices.calc_price(counts, "gpt-6.2-sol", provider_id="openai")
    assert usage.cost_usd == pytest.approx(float(theirs.total_price))
    assert usage.cost_usd < model.cost(read, 50)
    assert model.window == theirs.model.context_window


@pytest.mark.parametrize("hour", [0, 2, 4, 7, 23])
async def test_prices_follow_the_time_of_day(rig, monkeypatch, hour):
    import genai_prices

    now = datetime.datetime(2027, 1, 4, hour, tzinfo=datetime.UTC)
    monkeypatch.setattr("treadle.models.prices.datetime", type("Clock", (), {"now": lambda _: now}))
    model = await rig.open({"DEEPSEEK_API_KEY": KEY})
    counts = genai_prices.Usage(input_tokens=1000, output_tokens=50)
    theirs = genai_prices.calc_price(
        counts, "deepseek-v4-pro", provider_id="deepseek", genai_request_timestamp=now
    )
    assert model.cost(1000, 50) == pytest.approx(float(theirs.total_price))


async def test_config_sets_prices_and_windows(rig):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_cache_hit_tokens": 400}
    rig.server.responses = [says("a", **usage)]
    env = {"OPENAI_BASE_URL": rig.server.address}
    unknown = await rig.open(env, model="openai/m")
    assert (unknown.window, unknown.cost(1, 1), unknown.small) == (None, None, False)
    assert (await rig.ask(unknown)).usage.cost_usd is None
    mine = {
        "input_usd": 2,
        "output_usd": 10,
        "cached_usd": 1,
        "context_tokens": 9000,
        "small": True,
    }
    model = await rig.open(env, model="openai/m", models={"openai/m": mine})
    assert (await rig.ask(model)).usage.cost_usd == pytest.approx((1200 + 400 + 100) / 1e6)
    assert (model.window, model.small) == (9000, True)
    model = await rig.open(env, model="openai/m", models={"openai/m": mine}, context_tokens=5)
    assert model.window == 5


@pytest.mark.parametrize(
    ("byok", "prices", "cost"),
    [(False, {}, 0.25), (True, {}, 5.25), (False, {"input_usd": 1000, "output_usd": 0}, 1)],
)
async def test_openrouters_own_bill_is_the_cost_unless_config_has_prices(rig, byok, prices, cost):
    bill = {"cost": 0.25, "is_byok": byok, "cost_details": {"upstream_inference_cost": 5}}
    rig.server.responses = [says("a", prompt_tokens=1000, completion_tokens=1, **bill)]
    env = {"OPENAI_BASE_URL": rig.server.address}
    model = await rig.open(env, model="openai/m", models={"openai/m": prices})
    assert (await rig.ask(model)).usage.cost_usd == cost


async def test_ollama_is_asked_for_the_window_past_which_it_would_cut_in_silence(rig):
    def loaded(*models):
        return {"chunks": [json.dumps({"models": models})]}

    other, ours = {"name": "x:1b"}, {"name": "m:latest", "context_length": 4096}
    rig.server.responses = [loaded(other), {"chunks": ["{}"]}, loaded(other, ours)]
    config = {"providers": {"ollama": {"base_url": f"{rig.server.address}/v1"}}}
    assert (await rig.open(model="ollama/m", **config)).window == 4096
    assert [seen.target for seen in rig.server.seen] == ["/api/ps", "/api/generate", "/api/ps"]
    assert "4,096" in rig.heard.notices[0] and "OLLAMA_CONTEXT_LENGTH" in rig.heard.notices[0]
    for wanted, window in (128_000, 4096), (2000, 2000):
        assert (await rig.open(model="ollama/m", context_tokens=wanted, **config)).window == window
    rig.server.responses = [refusal(404, "no")]
    assert (await rig.open(model="ollama/m", **config)).window is None


async def test_the_daemon_never_imports_what_is_heavy():
    code = "import sys, treadle.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"genai_prices", "rich", "click", "httpcore", "numpy", "xllamacpp"} & set(loaded)


async def test_the_list_has_priced_models_of_ready_providers_and_what_servers_offer(rig):
    rig.server.responses = [{"chunks": ['{"data": [{"id": "mine"}]}']}]
    settings = rig.settings(
        {"ANTHROPIC_API_KEY": KEY}, providers={"own": {"base_url": rig.server.address}}
    )
    listed = await rig.models.available(settings)
    by_id = {model.id: model for model in listed.models}
    assert listed.current == listed.models[0].id == "anthropic/claude-sonnet-5-6"
    assert by_id["anthropic/claude-haiku-4-5"].context_tokens == 200_000
    assert by_id["own/mine"].ready
    for name in ("openai", "gemini", "openrouter", "deepseek", "mistral", "groq"):
        default = by_id[f"{name}/{providers.PRESETS[name].default_model}"]
        assert not default.ready and default.input_usd and default.context_tokens, name


@pytest.mark.parametrize(("status", "ok"), [(200, True), (404, True), (401, False)])
async def test_checks_ask_only_for_the_list_of_models(rig, status, ok):
    rig.server.responses = [refusal(status, f"about {KEY}")]
    env = {"OPENAI_BASE_URL": rig.server.address, "OPENAI_API_KEY": KEY}
    checks = await rig.models.check(rig.settings(env, model="openai/m"))
    assert [(check.name, check.ok) for check in checks] == [("model", True), ("provider", ok)]
    assert [seen.target for seen in rig.server.seen] == ["/models"]
    assert KEY not in str(checks)


async def script(rig, replies):
    (rig.workspace / "s.json").write_text(json.dumps(replies), encoding="utf-8-sig")
    return await rig.open(model="script/s.json")


async def test_a_script_answers_by_turn_and_repeats_its_last_reply(rig):
    first = {
        "reasoning": "Hm.",
        "text": " a  b\n",
        "calls": [{"name": "read", "arguments": {"path": "a"}}],
    }
    model = await script(rig, [first, "Done."])
    reply = await rig.ask(model)
    assert (rig.heard.reasoning, rig.heard.text) == ("Hm.", " a  b\n")
    assert (reply.calls[0].arguments, reply.usage.cost_usd) == ({"path": "a"}, 0)
    await rig.ask(model, user("a"), *[AssistantMessage("a")] * 5)
    assert rig.heard.text == "Done."
    reply = await rig.ask(model, max_output=1)
    assert (reply.stop, reply.calls, rig.heard.text) == ("length", [], "")


async def test_a_script_that_ends_in_a_call_runs_out(rig):
    model = await script(rig, [{"calls": [{"name": "read"}]}])
    with pytest.raises(ModelError, match="has run out"):
        await rig.ask(model, user("a"), AssistantMessage("a"))


@pytest.mark.parametrize(
    ("replies", "words"),
    [([], "no replies"), ({}, "no replies"), ([{"txt": ""}], "0.txt: Unknown")],
)
async def test_a_bad_script_names_its_fault(rig, replies, words):
    with pytest.raises(ModelError, match=words):
        await script(rig, replies)
