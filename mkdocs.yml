site_name: tissuedomains
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - docs/reference.py
exclude_docs: "*.py*"
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - tutorial.md
  - Your data:
      - platforms.md
      - inputs.md
      - images.md
      - r.md
  - Analyses:
      - results.md
      - viewer.md
      - guiding.md
      - explaining.md
      - figures.md
      - cohorts.md
      - morphology.md
      - scale.md
  - Reference:
      - commands.md
      - api.md
      - method.md
      - model.md
      - benchmarks.md
  - Development:
      - architecture.md
      - contributing.md
