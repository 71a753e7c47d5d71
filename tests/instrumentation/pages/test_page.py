"""A page's contents, folds and symbols."""

import pandas as pd

from gnn_numba.instrumentation.pages.page import Page, link_to


def written(page, folder):
    page.write(folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_a_link_to_another_page_leads_to_the_same_format(tmp_path):
    page = Page("title")
    page.add("## 1. A section", link_to("there", "other", "1. A section"))
    page.write(tmp_path, "other")
    assert "(other.md#1-a-section)" in (tmp_path / "other.md").read_text()
    html = (tmp_path / "other.html").read_text()
    assert 'href="other.html#1-a-section"' in html and 'id="1-a-section"' in html


def test_symbols_are_typeset_but_not_in_code_and_a_users_tag_stays_text(tmp_path):
    page = Page("title")
    page.add("t_R is the column `t_R`, and not list_b.")
    with page.folded("All <b>rows</b>"):
        page.table("rows", pd.DataFrame({"C_h": ["</details><script>"]}))
    html = written(page, tmp_path)
    assert "<i>t<sub>R</sub></i> is the column <code>t_R</code>, and not list_b." in html
    assert "<i>C<sub>h</sub></i>" in html
    assert html.count("</details>") == 1 and "<script" not in html and "<b>" not in html
