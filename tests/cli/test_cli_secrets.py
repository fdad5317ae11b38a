"""Secrets in a command line reach no file and no report. All of them here are made up."""

import json
import random
import shlex
import string

import pytest
from cli_support import device, sample, start

S = "zq8Wv3"  # too short to be taken for a key by its looks
BODY = "Zq8Wv3Lm0Xc5Tb7Nd2Kf9Hs4Jp6Rg1Ya"
HASH = "9fceb02d0ae598e95dc970b74767f19372d61af8"

# As typed in a shell. What is between the angle quotes must become three stars.
MASKED = """
--api-key «S» --lr 3
--hf_token=«S» -password «S» apiKey=«S» KEY=«S» a.b.token=«S» +wandb.api_key=«S»
--token «S» --key «S» --auth «S» --db-pass «S» --clientSecret «S» --wandbkey «S»
--APIKEY «S» -pwd «S» --token-value «S» key_str=«S»
PGPASSWORD=«S» AWS_SECRET_ACCESS_KEY=«/S+S» HF_TOKEN_2=«S» SECRET_KEY_BASE=«S» ghtoken=«S»
--use_auth_token «S» --hub-token «S» --api-keys «S,S» --passphrase «123» --token «-S»
--password '«S and S»' '--password=«S S,b=S»' 'db.password=«S, "S" S»' train.py
--api-key «S» «BODY» «HASH» train.py
--model_args pretrained=gpt2,token=«S»,dtype=bfloat16
--config '{"lr": 3, "api_key": "«S \\" S»", "db": {"password":"«S»"},"pin_token":«1234»,"n":1}'
--config '{"api_keys": «["S", "S"]», "max_tokens": 512}'
--config '{"env": "{\\"token\\": \\"«S»\\"}"}' --yaml '{token: «S», lr: 3}'
sh -c 'HF_TOKEN=«S» python x.py --api-key «S» --password "«S S»" --key=«S»; echo done'
bash -lc 'export TOKEN=«S» && run --secret «S"S S"S» --lr 3'
sh -c 'curl -H "Authorization: Bearer «S»" -u me:«S» "https://h/x?token=«S»" -o out'
python -c 'login(token="«S»", add=True); f(api_key = "«S»",n=1); g(auth=«("me", "S")»)'
python -c 'os.environ["HF_TOKEN"] = "«S»"; setenv("DB_PASSWORD", "«S»")'
python -c 'run(["x", "--token", "«S»", "--lr", "3"]); password = "«""S S""»"'
https://«me:S»@example.org/a postgres://«me:S/S»@db:5432/x redis://«:S»@h https://«S»@example.org
--url=mongodb://«me:S@S»@h/db me:«S»@example.org --user me:«S» --user=me:«S»
'https://h/a?x=1&access_token=«S»&sig=«S»&X-Amz-Signature=«S»&y=2' https://h/?to=a%3Ftoken%3D«S»
'Server=h;Password=«S»;Database=d'
-H 'Authorization: Bearer «S»' -H 'X-Api-Key: «S»' '--header=Cookie: «a=S; b=S»'
-H 'authorization:Basic «S==»' Authorization: Bearer «S» x 'Bearer «S»'
«hf_BODY» «sk-BODY» «sk-proj-S_S-BODY» «ghp_BODY» «github_pat_S_BODY» «xoxb-123456-S»
«AKIAZQ8WV3LM0XC5TB7N» «AIzaBODY» «eyJBODY.eyJBODY.S» --name=run-«hf_BODY» /a/«glpat-BODY»/b
«BODY» «Zq8Wv3/BODY+» https://«hooks.slack.com/services/T1/B2/S» wandb login «HASH»
'-----«BEGIN EC PRIVATE KEY----- S »-----END EC PRIVATE KEY-----'
"""
KEPT = """
--max-tokens 512 --tokenizer gpt2 --pad-token-id 0 --max_new_tokens=64 --num-tokens 1000000
--eos_token '</s>' --pad-token '[PAD]' --token-budget 4096 --tokens-per-batch 8192
--text-key content --label_key y --keys a,b --monkey see --key-dim 64 --keep-last 2
--num_key_value_heads 8 model.key_value_proj_dim=4096
--author me --passes 3 --forward-pass fused --bypass cache --signature serving_default
--token-file t.txt --api-key-env OPENAI_API_KEY --password-stdin x --ssl-key /etc/ssl/a.pem
--use-auth-token --lr 3 --use_auth_token true --no-auth train.py PWD=/home/me token=17
/data/secret/train.py /data/key=3456/part /run/secret:/secret ./hf_cache/token out a/1T10:00@gpu
--revision HASH --run 123e4567-e89b-12d3-a456-426614174000 img:1.2@sha256:HASHHASH
meta-llama/Llama-3.1-8B-Instruct Qwen/Qwen2.5-VL-7B hf_Llama-3-8B-Instruct-merged
Qwen2VLForConditionalGenerationWithValueHead sk-learn-baseline-2024 hf_checkpoint1000 task-1234
https://example.org:8080/a@b?x=1 ssh://git@example.org/a git@example.org:a/b s3://bucket/key
python -u train.py model.tokenizer.name=gpt2 secrets_dir=here auth.timeout=3000
sh -c 'TOKEN= python x.py --max-tokens 512' --config '{"max_tokens": 512, "eos_token": "x"}'
"""


def words_of(line):
    return shlex.split(line.replace("HASH", HASH).replace("BODY", BODY))


def cases(text):
    """Each line's words, and what should be left of them."""
    for line in text.strip().splitlines():
        pieces = line.replace("»", "«").split("«")
        typed = [
            p.replace("HASH", HASH).replace("S", S) if i % 2 else p for i, p in enumerate(pieces)
        ]
        shown = ["***" if i % 2 else p for i, p in enumerate(pieces)]
        yield words_of("".join(typed)), words_of("".join(shown))


def as_read(vrampool, *commands):
    """The commands of older logs, as a report shows them."""
    for pid, command in enumerate(commands, 1):
        vrampool.write(f"old/{pid}.jsonl", start(pid=pid, command=command), device(), sample(1))
    processes = sorted(vrampool.json("report", "old")["processes"], key=lambda p: p["pid"])
    return [process["command"] for process in processes]


def as_written(sandbox, build, words):
    sandbox.run(build.program("stack/host"), "allocate", *words)
    return sandbox.log().of("start")[0]["command"][2:]


@pytest.mark.parametrize(("typed", "shown"), [*cases(MASKED), *cases(KEPT)], ids=lambda w: w[0])
def test_secrets_are_masked_and_all_else_stays(vrampool, sandbox, build, typed, shown):
    assert as_written(sandbox, build, typed) == shown
    assert as_read(vrampool, ["x", *typed], ["x", *shown]) == [["x", *shown]] * 2


def test_no_file_and_no_report_holds_a_secret(vrampool, sandbox, build):
    as_written(sandbox, build, ["--api-key", S])
    title = f"serve --api-key {S}"
    sandbox.run(
        "bash",
        "-c",
        f'exec -a "{title}" "$0" allocate',
        build.program("stack/host"),
        **vrampool.foreign(),
    )
    mark = {"type": "mark", "time_s": 1, "name": f"fetch https://me:{S}@example.org"}
    vrampool.write("old.jsonl", start(program=title, command=[title]), device(), sample(1), mark)
    for source in (sandbox.log_dir, "old.jsonl"):
        texts = [
            vrampool("report", source).stdout,
            vrampool("report", "--json", source).stdout,
            *(
                vrampool("export", f"--format={f}", source).stdout
                for f in ("prometheus", "perfetto")
            ),
        ]
        vrampool("report", "--html", "page.html", source)
        texts.append((sandbox.folder / "page.html").read_text())
        assert "***" in texts[1]
        assert not [text for text in texts if S in text]
    files = list(sandbox.log_dir.iterdir())
    assert {".jsonl", ".trace"} <= {path.suffix for path in files}
    assert not [path for path in files if S in path.name or S.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "word", [f"hf_{BODY}", f"https://me:{BODY.lower()}@h", f"me:{BODY.lower()}@h", f"key={BODY}"]
)
def test_a_secret_that_is_cut_in_two_is_masked(vrampool, sandbox, build, word):
    seen = word[: word.lower().index(BODY.lower()) + 10]
    filler = "x" * (16384 - len(f"{build.program('stack/host')} allocate  {seen}"))
    old = as_read(vrampool, ["x" * (16383 - len(seen)), seen])[0]
    for command in (as_written(sandbox, build, [filler, word]), old):
        assert command[-1].endswith("***")
        assert BODY[:3].lower() not in command[-1].lower()


def test_a_value_is_masked_whatever_it_holds(vrampool):
    chance = random.Random(14)
    forms = [
        lambda v: ["--password", v],
        lambda v: [f"--api-key={v}"],
        lambda v: [json.dumps({"token": v, "lr": 3})],
        lambda v: ["sh", "-c", shlex.join(["run", "--secret", v, "--lr", "3"])],
        lambda v: ["sh", "-c", f"TOKEN={shlex.quote(v)} run"],
        lambda v: ["python", "-c", f"login(token={v!r})"],
    ]
    noise = string.punctuation + " é"
    values = ["Q" + "Q".join(chance.choices(noise, k=4)) + "Q" for _ in range(60)]
    shown = as_read(vrampool, *(["x", *form(value)] for value in values for form in forms))
    assert len(shown) == len(values) * len(forms)
    assert [command for command in shown if "Q" in "".join(command)] == []
