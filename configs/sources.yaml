# Public repositories from whose history cases are extracted. `use: measure` excludes a source from all training.
sources:
  - name: playbook
    url: https://github.com/microsoft/code-with-engineering-playbook
    folder: docs
    commit: 016770e43d8a75be87b98c000c049f07c4a6e6f8
    licence: CC-BY-4.0
    use: train
  - name: foam
    url: https://github.com/foambubble/foam
    folder: docs
    commit: 9f56a23523ff9eafc9cd770c731f9ee2dafb385f
    licence: MIT
    use: train
  - name: rust-book
    url: https://github.com/rust-lang/book
    folder: src
    commit: 917544888a55e4da7109bdba8c88c893c0da70f4
    licence: MIT OR Apache-2.0
    use: train
  - name: oss-guide
    url: https://github.com/github/opensource.guide
    folder: _articles
    commit: ebc9678e39b55ff5e5c8801d1960904692188e90
    licence: CC-BY-4.0
    use: train
  - name: tts-handbook
    url: https://github.com/18F/handbook
    folder: pages
    commit: 1e4955634d0369f17e5bbc0ebbf8f62e2a3dfe4b
    licence: CC0-1.0
    use: measure
  - name: prometheus
    url: https://github.com/prometheus/docs
    folder: docs
    commit: c105550aad07161f62d02e305ed09799ec6025fa
    licence: Apache-2.0
    use: measure
  - name: react-fr
    url: https://github.com/reactjs/fr.react.dev
    folder: src/content
    commit: d60169fc8269d36347b340dd1def35c7af8e031d
    licence: CC-BY-4.0
    use: measure
