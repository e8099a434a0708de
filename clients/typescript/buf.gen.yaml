version: v2
clean: true
inputs:
  - directory: ../../proto
    paths:
      - ../../proto/stipend/v1/assistant.proto
      - ../../proto/stipend/v1/conversations.proto
      - ../../proto/stipend/v1/errors.proto
  - directory: ../proto
plugins:
  - local: protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
    include_imports: true
