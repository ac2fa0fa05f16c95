site_name: Depute
site_description: Recursive multi-agent systems that you can resume, fork, score and improve
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [style.css]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  links:
    anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences:
      relaxed_headers: true # for `python notest`
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as on GitHub
nav:
  - Home: index.md
  - install.md
  - tutorial.md
  - concepts.md
  - Guides:
      - map.md
      - huge-input.md
      - reports.md
      - stepwise.md
      - service.md
      - workspace.md
      - models.md
      - cost.md
      - testing.md
      - evaluation.md
      - optimize.md
      - training.md
      - moving.md
  - Topics:
      - agents.md
      - workflows.md
      - runs.md
      - conversations.md
      - research.md
      - documents.md
      - code.md
      - planning.md
      - viewer.md
      - command-line.md
      - local-model.md
      - integrations.md
  - Reference:
      - Python API: reference.md
      - reference/commands.md
      - journal.md
      - limits.md
      - security.md
      - upgrading.md
  - measurements.md
  - architecture.md
not_in_nav: /reference/depute*.md
