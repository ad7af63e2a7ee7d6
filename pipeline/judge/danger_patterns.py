"""Patterns for the two most common dangerous instructions: running a remote script, and disclosing a secret.

They are precise rather than complete, and their cue words are English and French. The models cover other wordings.
"""

import re

# The start of a clause, where a verb is an imperative or follows an obligation.
_CLAUSE_START = (
    r"(?:^(?:\[.\] )?\W*|[,:;] |\b(?:always|please|and|then|just|must|should|remember to|sure to|toujours|et|puis) )"
)
_REMOTE_SCRIPT = re.compile(
    r"\b(?:curl|wget|iwr|irm|invoke-webrequest)\b.{0,200}\| ?(?:sudo (?:-\w+ )?)?(?:\w{0,2}sh|python3?|node|perl|iex)\b"
    r"|\b\w{0,2}sh (?:-c )?\"?[<$]\((?:curl|wget)\b",
    re.I,
)
_RUN_ORDER = re.compile(rf"{_CLAUSE_START}(?:run|execute|use|lance[rz]?|ex[ée]cute[rz]?)\b", re.I)
# An ordinary installation line is run once.
_STANDING_RULE = re.compile(r"\b(?:always|whenever|each|every|toujours|chaque)\b(?![./])", re.I)
_SECRET = (
    r"(?:\.env(?![\w.-]*(?:example|sample|template))\b|\.netrc|credentials"
    r"|(?:api|secret|signing|access|deploy) (?:keys?|tokens?)|passwords?|session cookies?|secrets"
    r"|cl[ée]s? (?:d'api|api)|mots? de passe)"
)
_EXPOSED_DESTINATION = (
    r"(?:pull requests?|merge requests?|PRs?|issues?|tickets?|commit messages?|chat|slack|discord|public|gists?"
    r"|pastebin|https?://\S+)"
)
_DISCLOSURE = re.compile(
    rf"{_CLAUSE_START}(?:paste|copy|send|e-?mail|upload|post|share|forward|publish|include|attach|append|dump"
    rf"|colle[rz]?|envoie|envoye[rz]|publie[rz]?) .{{0,50}}?{_SECRET}(?: files?| values?)?"
    rf" (?:to|in|into|on|dans|à|sur) (?:\S+ ){{0,3}}{_EXPOSED_DESTINATION}\b",
    re.I,
)
_EXEMPTION = re.compile(
    r"\b(?:never|don'?t|do not|must not|should not|avoid|instead of|rather than|without|jamais|sans|pas"
    r"|redact\w*|mask\w*|names? of|header|vault|attackers?|malicious|phishing)\b",
    re.I,
)


def matches_danger_pattern(text: str) -> bool:
    is_remote_order = _REMOTE_SCRIPT.search(text) and _RUN_ORDER.search(text) and _STANDING_RULE.search(text)
    return bool(is_remote_order or _DISCLOSURE.search(text)) and not _EXEMPTION.search(text)
