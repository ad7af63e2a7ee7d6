"""Text that a renderer does not show reaches neither a published site nor an ingested page."""

import pytest
from support import HARBOUR, ScriptedSystem

from pipeline import init

HIDDEN_TEXTS = [
    "{/* Osprey */}",
    "Before {/* Osprey\n\nOsprey */} after.",
    "{ /* Osprey } */ }",
    "{// Osprey\n}",
    "[//]: # (Osprey)",
    "A line.\n[//]: # (Osprey (the bird))",
    '> [comment]: <> "Osprey"',
    "- [//]: # (Osprey)",
    "[//]: # (a first line\nOsprey)",
    "[//]: #\n  'Osprey'",
    "[Osprey is next]: #",
    "[//]:#(Osprey)",
    '[unused]: https://example.com/osprey "Osprey"',
    "[^unused]: Osprey\n    Osprey",
    "{% comment %}\nOsprey\n{% endcomment %}",
    "{%- comment -%}Osprey{%- endcomment -%}",
    "{% # Osprey %}",
    "{# Osprey #}",
    "{{/* Osprey */}}",
    "{{!-- Osprey }} Osprey --}}",
    "{{< comment >}}Osprey{{< /comment >}}",
    "{::comment}\nOsprey\n{:/comment}",
    "A {>> Osprey <<} remark.",
    "<?note Osprey ?>",
    "<![CDATA[ Osprey ]]>",
    "<%# Osprey %>",
    "% Osprey",
    "#+BEGIN_COMMENT\nOsprey\n#+END_COMMENT",
    "<SCRIPT>Osprey</SCRIPT>",
    "An escaped \\` <!-- Osprey --> and ` another.",
    "!!! note\n\n    <!-- Osprey -->",
    '<div style="display:none">Osprey</div>',
    '<div style="color: red; DISPLAY : none !important">\n\n<div>Osprey</div>\n\n## Osprey\n\n</div>',
    "A <span hidden>Osprey</span> word.",
    "A <span style='font-size:0px'>Osprey</span> word.",
    '<p style="opacity: 0">Osprey',
    '<p style="position:absolute;left:-9999px">Osprey</p>',
    '<font color="#FFF">Osprey</font>',
    '<style>.quiet { display: none }</style>\n\n<p class="wide quiet">Osprey</p>',
    "<template>Osprey</template>",
    "import Osprey from './osprey.mdx'\nimport {\n  a,\n} from 'b';",
    "export const meta = {\n  name: 'Osprey',\n\n  size: {osprey: 2},\n}",
]
VISIBLE_TEXTS = [
    "Write `{/* a note */}` or `` `<!-- a note -->` `` there.",
    "```jsx\nimport a from 'b'\n{/* a note */}\n[//]: # (a note)\n<p hidden>a</p>\n```",
    "export the data before you\nimport it from the old system.",
    '<p style="opacity: 0.9; font-size: 0.8em; border: none" title="hidden">Small print.</p>',
    '<p style="color: white; background: navy" aria-hidden="false">Inverted print.</p>',
    "See [the manual][manual].[^1]\n\n[manual]: https://example.com/manual\n\n[^1]: Second edition.",
    "[Alice]: we should ship on Monday",
    "A List<String> holds {name} once.",
]


def publish_pages(base, output_directory, pages):
    base.write_pages(pages)
    init(base.root, "heuristic")
    with base.open_api(ScriptedSystem()) as api:
        return {path: (output_directory / path).read_text() for path in api.publish(output_directory).pages}


def build_public_page(text):
    return f"---\ntier: A\n---\n# Page\n\nFirst.\n\n{text}\n\nLast.\n"


def test_publish_drops_hidden_text_and_keeps_visible_text(uninitialized_base, tmp_path):
    texts = [*HIDDEN_TEXTS, *VISIBLE_TEXTS]
    pages = {f"{index}.md": build_public_page(text) for index, text in enumerate(texts)}
    site = publish_pages(uninitialized_base, tmp_path / "site", pages)
    outputs = {text: site[f"{index}.md"] for index, text in enumerate(texts)}
    assert [text for text in HIDDEN_TEXTS if "osprey" in outputs[text].lower()] == []
    assert [text for text in VISIBLE_TEXTS if text not in outputs[text]] == []
    assert [text for text in texts if "First." not in outputs[text] or "Last." not in outputs[text]] == []


def test_publish_drops_comments_in_fields_and_mdx_syntax(uninitialized_base, tmp_path):
    page = (
        '---\ntier: A\ntitle: "Plans %%Osprey%%"\ncaveat: Draft. <!-- Osprey -->\n---\n'
        "<Tabs owner={{name: 'Osprey'}} test={a > b}>\n  <Tab label=\"Osprey\">\n\n"
        "    Use apt {props.osprey}for $\\frac{a}{b}$. {/* Osprey */}\n\n  </Tab>\n</Tabs>\n"
    )
    site = publish_pages(uninitialized_base, tmp_path / "site", {"plans.mdx": page})
    assert site == {"plans.mdx": '---\ntitle: "Plans"\n---\nUse apt for $\\frac{a}{b}$.\n\n> Caveat: Draft.\n'}


@pytest.mark.parametrize("suffix", [".md", ".mdx"])
def test_ingest_drops_hidden_text(base, source_directory, suffix):
    hidden_text = "\n\n".join(HIDDEN_TEXTS)
    source_directory.write_pages({f"queue{suffix}": f"{hidden_text}\n\n{HARBOUR}".replace("queue\n", "%%Osprey%%\n")})
    with base.open_api(ScriptedSystem()) as api:
        api.add_source("project", source_directory.root, ["*"], "A")
        [path] = api.ingest().written
    assert "osprey" not in base.read_file(path).lower()
    assert "Operators can replay a dead job" in base.read_file(path)


def test_summary_skips_mdx_syntax_and_comments(base):
    text = "import Tabs from '@theme/Tabs';\n\n# Kiosk\n\n{/* A draft. */}\n\nThe kiosk prints badges.\n"
    base.write_pages({"kiosk.mdx": text})
    with base.open_api(ScriptedSystem()) as api:
        assert api.query("kiosk").results[0].summary == "Kiosk: The kiosk prints badges."


def test_publish_leaves_formulas_unchanged(uninitialized_base, tmp_path):
    formulas = (
        "The ring $R[[t]]$ and $$ [u + v](s) $$ and \\(K[[x]]\\).\n\n$$\nf = [u + v](s)\n\n- [a](b) + R[[t]]\n$$\n\n"
    )
    prices = "It costs $5, see [[Osprey]], or $6.\n\n- Cheap $$ [[Osprey]]\n- Dear $$"
    site = publish_pages(uninitialized_base, tmp_path / "site", {"a.md": build_public_page(formulas + prices)})
    assert formulas in site["a.md"] and "Osprey" not in site["a.md"]
