- id: peripheral-check
  name: peripheral check
  description: Fails the commit if it holds a Markdown edit that would be withheld from agents
  entry: peripheral check --staged
  language: python
  language_version: python3.14
  files: (?i)\.(md|mdx|markdown)$
  pass_filenames: false
