# The documentation site. The Makefile includes this file.

PAGES := build/pages

.PHONY: docs

$(VENV)/.docs: $(VENV)/.base
	$(INSTALL) -e '.[docs]'
	touch $@

# The pages are gathered in the repository's own layout, so that one link works both there and on the site.
# The docstrings are read from the wheel, in which the three folders are one package.
docs: $(VENV)/.docs
	rm -rf $(PAGES) && mkdir -p $(PAGES)/reports
	$(BIN)/hatchling build --target wheel --directory $(PAGES)
	$(BIN)/python -m zipfile --extract $(PAGES)/*.whl $(PAGES)
	cp -R README.md CHANGELOG.md LICENSE CITATION.cff docs examples $(PAGES)
	cp -R reports/*.md reports/*.csv reports/figures reports/tables $(PAGES)/reports
	PATH="$(abspath $(BIN)):$$PATH" NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
