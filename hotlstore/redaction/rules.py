"""The rule table: secrets known by their shape, and the words that can end a sensitive field's name."""

from typing import NamedTuple

# Raise this with every change to what is removed, here or in the code that applies the rules.
RULES_VERSION = 1

# No letter or digit comes before, unless it ends an escape (\n, \u2019, \x00, %20) or a terminal code.
WORD_START = (
    rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrtbf0])|(?<=\\u....)|(?<=\\x..)|(?<=%[0-9].)"
    rb"|(?<=[0-9\[][mK])|(?<=\[[0-9][A-J])|(?<=\?25[hl]))"
)

# A gate is a quick test at a trigger, on the bytes as they are. It passes whatever the full rule could match.
KEY_GATE = WORD_START + rb'[^\s"]{16}'
OPEN_GATE = rb""


class Shape(NamedTuple):
    """A secret that can be told by its own bytes.

    `pattern` is matched where one of the `triggers` starts. Its first group is the secret, if it has one.
    A shape with the default gate must also start a word.
    """

    name: str
    triggers: tuple[bytes, ...]
    pattern: bytes
    gate: bytes = KEY_GATE


# Lower-case words and short numbers joined by dashes, as in sk-learn-pipeline-tutorial-2.
_NOT_A_SLUG = rb"(?!(?:(?:[a-z]{1,15}|v?[0-9]{1,4})(?:[-_]{1,2}|(?![\w-]))){1,24}+(?![\w-]))"
# Base64url that stops at the next possible token, so that a run of near misses is read once.
_JWT_PART = rb"(?:[A-Za-z0-9]++|[-_](?!eyJ))++"

SHAPES = (
    Shape("anthropic-key", (b"sk-ant-",), rb"sk-ant-" + _NOT_A_SLUG + rb"[\w-]{12,}", OPEN_GATE),
    Shape("openai-key", (b"sk-proj-",), rb"sk-proj-" + _NOT_A_SLUG + rb"[\w-]{12,}", OPEN_GATE),
    Shape("openai-key", (b"sk-",), rb"sk-" + _NOT_A_SLUG + rb"[\w-]{20,}"),
    Shape("github-token", (b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_"), rb"gh[pousr]_[A-Za-z0-9]{20}\w*"),
    Shape("github-token", (b"github_pat_",), rb"github_pat_" + _NOT_A_SLUG + rb"\w{22,}", OPEN_GATE),
    Shape("gitlab-token", (b"glpat-",), rb"glpat-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?"),
    Shape("aws-key-id", (b"AKIA", b"ASIA"), rb"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])"),
    Shape("aws-bedrock-key", (b"ABSK", b"bedrock-api-key-"), rb"(?:ABSKQmVk|bedrock-api-key-)[A-Za-z0-9+/]{40,}=*"),
    Shape("google-key", (b"AIza",), rb"AIza[\w-]{35,}"),
    Shape("google-oauth", (b"ya29.", b"GOCSPX-"), rb"(?:ya29\.(?:[a-z]\.)?|GOCSPX-)[\w-]{20,}"),
    Shape("slack-token", (b"xox", b"xapp-"), rb"(?:xoxe\.)?(?:xox[a-z]|xapp)-" + _NOT_A_SLUG + rb"[A-Za-z0-9-]{12,}"),
    Shape("slack-webhook", (b"hooks.slack.com",), rb"hooks\.slack\.com/[a-z]{1,12}/([A-Z][A-Za-z0-9/]{20,})"),
    Shape("huggingface-token", (b"hf_",), rb"hf_[A-Za-z0-9]{30,}"),
    Shape("groq-key", (b"gsk_",), rb"gsk_[A-Za-z0-9]{30,}"),
    Shape("xai-key", (b"xai-",), rb"xai-[A-Za-z0-9]{30,}"),
    Shape("perplexity-key", (b"pplx-",), rb"pplx-[A-Za-z0-9]{30,}"),
    Shape("replicate-token", (b"r8_",), rb"r8_[A-Za-z0-9]{30,}"),
    Shape("nvidia-key", (b"nvapi-",), rb"nvapi-[\w-]{30,}"),
    Shape("cerebras-key", (b"csk-",), rb"csk-[a-z0-9]{30,}"),
    Shape("fireworks-key", (b"fw_",), rb"fw_(?=[a-z0-9]{0,22}[A-Z])[A-Za-z0-9]{22,}"),
    Shape("together-key", (b"tgp_v1_",), rb"tgp_v1_[\w-]{30,}"),
    Shape("langsmith-key", (b"lsv2_",), rb"lsv2_(?:pt|sk)_\w{30,}"),
    Shape("tavily-key", (b"tvly-",), rb"tvly-" + _NOT_A_SLUG + rb"[\w-]{24,}"),
    Shape("stripe-key", (b"sk_live_", b"rk_live_", b"sk_test_"), rb"[sr]k_(?:live|test)_[A-Za-z0-9]{20,}"),
    Shape("npm-token", (b"npm_",), rb"npm_[A-Za-z0-9]{36,}"),
    Shape("pypi-token", (b"pypi-AgE",), rb"pypi-AgE[\w-]{40,}"),
    Shape("jwt", (b"eyJ",), rb"eyJ" + _JWT_PART + rb"\.(?:[\w-]{2,}+|(?=\.))\.[\w-]*+(?:\.[\w-]{16,}+){0,2}"),
    Shape(
        "signer-key",
        (b"PRIVATE+KEY+",),
        rb'PRIVATE\+KEY\+[^\s+"]{1,1024}+\+[0-9a-f]{8}\+[A-Za-z0-9+/]{20,}=*',
        OPEN_GATE,
    ),
    Shape("private-key", (b"-----BEGIN",), rb"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?: BLOCK)?-----", OPEN_GATE),
    Shape(
        "url-password",
        (b"://",),
        # Up to the last @ before the host. Digits and then a path are a port, and $NAME or {name} only refer to one.
        rb"""://[^\s/:"'<>\\,\[]{0,256}+:(?![0-9]*[/?#;]|\$[A-Z_]+@|\$?\{|\*+@)"""
        rb"""((?:[^\s"<>\\,@:]|:(?!//)|\\u[0-9a-fA-F]{4}){1,2048}+(?:@[^\s"'<>\\,@/?#]{0,256}+(?=@)){0,8})@""",
        rb'://[^\s/:"]{0,256}+:(?![0-9]+[/\s"])|://[\\\x1b]',
    ),
    Shape(
        "bearer-token",
        (b"bearer ",),
        rb"(?i:bearer) +" + _NOT_A_SLUG + rb"(?![A-Z_]+\b)(?=[\w.~+/-]{1,40}?[0-9A-Z])([\w.~+/-]{15,}[\w+/-]=*)",
        rb'.{6} +[^\s"]{16}',
    ),
    Shape("url-signature", (b"signature=",), rb"Signature=([0-9a-f]{64,})", rb"Signature[=\\]"),
    Shape("url-signature", (b"sig=",), rb"(?<=[?&;])sig=([A-Za-z0-9%+/]{40,}=*)", rb"sig[=\\]"),
)

FIELD_ENDINGS = (
    b"token",
    b"secret",
    b"key",
    b"keys",
    b"password",
    b"passwd",
    b"passphrase",
    b"pass",
    b"pwd",
    b"authorization",
    b"auth",
    b"cookie",
    b"credential",
    b"credentials",
)

# Where one of these words ends a name: a sign, an escape or the word "value" follows, or it is part of a flag.
FIELD_GATE = (
    rb"(?!(?<![\w.?&;-])(?<!(?i:api|ess|ret) )(?i:key|pass\b))"  # alone, these two are too common
    rb"(?:"
    rb"""[A-Za-z]++["'`\\\]*]*+(?:[ \t]*+[:=>&\x1b]| \[|(?<=\\)[nrux0]|,?[\s"'\\]++(?:value|(?<=\\)[nru]))"""
    rb"|(?<=[-_])|(?<=api)|(?<=[a-z])(?:[A-Z]|passw|secret|token))"
)

# An escape that could hide part of a trigger. HTML-safe encoders write <, > and & this way all the time.
ESCAPE_TRIGGERS = (b"\\u00", b"/\\/", b"/\\\\/", b"/\\\\\\")
ESCAPE_GATE = rb"\\u00(?!3[cCeE]|26)[2-7]|/\\++/"
