site_name: batonpass
site_description: Durable multi-agent runs on Temporal
site_dir: build/site
strict: true
exclude_docs: _site/
extra_css: [style.css]
hooks: [docs/_site/repository_files.py]
watch: [batonpass, examples, CHANGELOG.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# Only what a Git host also renders, so that each page reads well as plain Markdown.
markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            extensions: [unpack_typeddict]
            filters:
              - "!^_"
              - "^__call__$"
              # Members that only batonpass's own modules use.
              - "!^(model_config|encode|brief|restored|matches|updated|digest)$"
              - "!^(configure_worker|run_worker|blobs|is_default|outage|index_key|keyed)$"
            group_by_category: false
            inherited_members: true
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Home:
      - index.md
      - install.md
      - Changelog: repository/CHANGELOG.md
  - Tutorial: tutorial.md
  - Guides:
      - Build:
          - guides/fastapi.md
          - guides/django.md
          - guides/conversation.md
          - guides/streaming.md
          - guides/chat-protocols.md
          - guides/files.md
          - guides/chat-approvals.md
          - guides/money.md
          - guides/outside-jobs.md
          - guides/schedule.md
          - testing.md
          - guides/backtest.md
          - guides/examples.md
      - Operate:
          - guides/tenants.md
          - guides/deploy.md
          - guides/outage.md
          - guides/troubleshooting.md
      - Move over:
          - From the OpenAI Agents SDK: guides/from-openai-agents.md
          - From Pydantic AI: guides/from-pydantic-ai.md
          - From LangGraph: guides/from-langgraph.md
  - Concepts:
      - concepts/how-it-works.md
      - The promises: guarantees.md
      - concepts/comparison.md
      - concepts/glossary.md
      - performance.md
      - architecture.md
  - Reference:
      - Agents:
          - agents.md
          - teams.md
          - approvals.md
          - approvers.md
          - pages.md
          - audit.md
          - budgets.md
          - cost.md
          - long-lived-agents.md
          - hooks.md
          - models.md
          - rate-limits.md
          - mcp.md
          - memory.md
      - Runs:
          - client.md
          - events.md
          - recovery.md
      - Operations:
          - production.md
          - web.md
          - load.md
          - observability.md
          - store.md
          - encryption.md
      - Python API:
          - Overview: reference/api/index.md
          - reference/api/batonpass.md
          - reference/api/types.md
          - reference/api/events.md
          - reference/api/models.md
          - reference/api/store.md
          - reference/api/web.md
          - reference/api/testing.md
          - reference/api/backtest.md
      - Interfaces:
          - cli.md
          - http-api.md
          - wire.md
          - limits.md
