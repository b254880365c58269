"""The examples and tables in docs/models.md."""

from support.docs import ROOT, block
from support.model import KEY, Raw
from treadle.config.schema import ModelConfig, ProviderConfig
from treadle.models.providers import PRESETS

PAGE = "docs/models.md"
UNSET = dict.fromkeys(("TREADLE_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY"))


def test_another_provider(daemon, model, workspace):
    config = block(PAGE, "toml", "office")
    daemon.write("config.toml", config.replace("https://models.example.com/v1", model.url))
    client = daemon.connect(**UNSET, OFFICE_KEY=KEY)
    outcome = client.session(workspace).run()
    assert outcome["usage"]["costUsd"] == (100 * 0.5 + 10 * 2) / 1e6
    assert client.seen("turn/ended")[0]["context"]["window"] == 128_000
    assert model.headers[0]["authorization"] == f"Bearer {KEY}"


def test_a_key_command_whose_key_is_never_shown_or_stored(daemon, model, workspace):
    key = "sk-from-a-command-0123456789"
    (daemon.user / ".anthropic-key").write_text(f"{key}\n")
    config = block(PAGE, "toml", "api_key_command")
    daemon.write("config.toml", f'{config}base_url = "{model.url}"\ndefault_model = "m"')
    model.script(Raw([f"Try later, {key}"], 503), Raw([f"No such key: {key}"], 401))
    client = daemon.connect(**UNSET)
    outcome = client.session(workspace).run()
    assert model.headers[0]["x-api-key"] == key
    assert outcome["reason"] == "auth" and "api_key_command" in outcome["message"]
    assert key not in str((outcome, client.events)) and key.encode() not in daemon.stored()


def test_the_script(client, workspace):
    (workspace / "replies.json").write_text(block(PAGE, "json", "calls"))
    session = client.session(workspace, model="script/replies.json")
    replies = [session.run()["reply"] for _ in range(3)]
    assert replies == ["It holds one word.", "Anything else?", "Anything else?"]
    assert "alpha" in str(client.seen("tool/ended"))


def test_the_tables_are_complete():
    page = (ROOT / PAGE).read_text()
    for name, preset in PRESETS.items():
        cells = [
            f"`{cell}`" if cell else "none"
            for cell in (name, preset.key_variable, preset.default_model)
        ]
        assert " | ".join(cells) in page
    for field in ProviderConfig.model_fields | ModelConfig.model_fields:
        assert f"`{field}`" in page
