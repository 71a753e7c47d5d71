"""A page's contents, folds and symbols."""

import re

import pandas as pd

from gnn_numba.instrumentation.pages.page import Page


def written(page, folder):
    page.write(folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_contents_link_to_each_later_section(tmp_path):
    page = Page("title")
    page.add("## Before")
    page.contents()
    page.add("## Speed, against JAX", "### Detail", "## Long chains")
    html = written(page, tmp_path)
    targets = re.findall(r'href="#([^"]+)"', html)
    assert targets == ["speed-against-jax", "long-chains"] and all(f'id="{each}"' in html for each in targets)


def test_symbols_are_typeset_but_not_in_code_and_a_users_tag_stays_text(tmp_path):
    page = Page("title")
    page.add("t_R is the column `t_R`, and not list_b.")
    with page.folded("All <b>rows</b>"):
        page.table("rows", pd.DataFrame({"C_h": ["</details><script>"]}))
    html = written(page, tmp_path)
    assert "<i>t<sub>R</sub></i> is the column <code>t_R</code>, and not list_b." in html
    assert "<i>C<sub>h</sub></i>" in html
    assert html.count("</details>") == 1 and "<script" not in html and "<b>" not in html
