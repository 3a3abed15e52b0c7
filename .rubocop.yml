AllCops:
  TargetRubyVersion: 2.7
  NewCops: disable
  SuggestExtensions: false
  Exclude:
    - "target/**/*"
    # Committed dumps name its line numbers, and it must run on Ruby 2.3.
    - "fixtures/rubies/make.rb"
    # Committed dumps name its line numbers, and it is written for Ruby 3.4.
    - "fixtures/holders/program.rb"
    # Committed profiles name their line numbers.
    - "fixtures/profiles/source/*"
    # A frozen recording quotes it.
    - "fixtures/frozen/source/*"

Style/StringLiterals:
  EnforcedStyle: double_quotes

# A scenario's header has one line per field, however long.
Layout/LineLength:
  Max: 140
  AllowedPatterns: ['\A# (story|site|holder)\b']

# Frozen literals would remove allocations that the scenarios exist to make.
Style/FrozenStringLiteralComment:
  Exclude: ["corpus/**/*", "fixtures/**/*", "benches/*", "tests/programs/*"]

# A scenario is described by its header; other comments are blanked before it runs.
Style/Documentation:
  Exclude: ["corpus/**/*", "fixtures/**/*", "benches/*", "tests/programs/*"]

# Globals, class variables and mutable constants are among the holders under test.
Style/GlobalVars:
  Exclude: ["corpus/scenarios/*"]
Style/ClassVars:
  Exclude: ["corpus/scenarios/*"]
Style/MutableConstant:
  Exclude: ["corpus/scenarios/*", "benches/*", "tests/programs/*"]

# A "# <- holder" marker may follow a class or module keyword.
Style/CommentedKeyword:
  Exclude: ["corpus/scenarios/*"]

# "i % 20 == 0" sits beside "i % 50 == 20" in request schedules, and reads best the same way.
Style/NumericPredicate:
  Exclude: ["corpus/scenarios/*"]

# Web.rand and Blog.rand are seeded wrappers that take a limit, not a range.
Style/RandomWithOffset:
  Exclude: ["corpus/**/*", "fixtures/**/*", "benches/*", "tests/programs/*"]

# Short printf formats need no names, and I18n requires %{name}.
Style/FormatStringToken:
  Exclude: ["corpus/**/*", "fixtures/**/*", "benches/*", "tests/programs/*"]

# The runner and the fixtures are short methods made of block pipelines, and each block counts as a branch.
Metrics/AbcSize:
  Max: 35
Metrics/CyclomaticComplexity:
  Max: 12
Metrics/PerceivedComplexity:
  Max: 12

# A heredoc that writes a fixture file counts as one line.
Metrics/MethodLength:
  Max: 12
  CountAsOne: [heredoc]

# The generator makes up gem files, which takes eval, and is a command rather than a library.
Security/Eval:
  Exclude: ["benches/*"]
Style/EvalWithLocation:
  Exclude: ["benches/*"]
Naming/FileName:
  Exclude: ["benches/*"]
