# Build with `make docs`, which gathers the pages in `docs_dir` first.
site_name: gnn-numba
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false # so that the site opens from the disk

exclude_docs: |
  *.whl
  *.dist-info/
  __pycache__/
  *.mk
  *.py
  py.typed
  !/gnn_numba/reference.py
  !/examples/*.py
not_in_nav: /examples/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/site/pages.py]
extra_css: [docs/site/style.css]

markdown_extensions:
  - sane_lists
  - md_in_html
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/pages]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              # Docstrings describe arguments that belong together on one line, as in "train, validation: ...".
              warn_unknown_params: false
              warn_missing_types: false
            extensions: [docs/site/defaults.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: README.md
  - The report:
      - The cost analysis: reports/report.md
      - reports/evidence.md
      - reports/worth.md
      - reports/learning.md
      - reports/speed.md
  - Learn:
      - Tutorial: docs/tutorial.ipynb
      - docs/model.md
      - reference.py: gnn_numba/reference.py
      - docs/convergence.md
  - Train and predict:
      - docs/commands.md
      - docs/python.md
      - docs/data.md
      - docs/recipes.md
  - Measure:
      - docs/measuring.md
      - Depth: docs/depth.md
      - docs/counting.md
      - docs/bounds.md
      - docs/formulas.md
      - Experiments: docs/experiments.md
      - docs/performance.md
  - Scale up:
      - docs/schedules.md
      - docs/mpi.md
      - docs/cuda.md
  - Look up:
      - Instructions: docs/instructions.md
      - docs/tables.md
      - docs/files.md
      - CHANGELOG.md
  - API reference:
      - docs/api/model.md
      - docs/api/data.md
      - docs/api/instrumentation.md
      - docs/api/adapters.md
      - docs/api/reference.md
      - docs/api/errors.md
  - Contribute:
      - docs/development.md
