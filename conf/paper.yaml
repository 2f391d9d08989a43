# The two papers' methods as published. docs/papers.md lists every departure, and docs/settings.md every setting.

# Stafylakis, Alam and Kenny: Text-dependent speaker recognition with random digit strings.
digits:
  frontend: {kind: plp}
  ubm: {components: 128}
  alignments:
    tied: {type: tied-mixture}
    forced: {type: word-hmm, states: 8, gaussians: 4, iterations: 3}
  statistics:
    ubm: {type: ubm}
    tied: {type: tied-mixture, alignment: tied}
    forced: {type: senones, alignment: forced, gaussians: 4}
  systems:
    gmm-ubm: {type: gmm-ubm}
    z-global: {type: jfa, statistics: ubm}
    z-forced: {type: jfa, statistics: forced, also: {cosine: cosine}}
    z-local: {type: jfa, statistics: tied, local: true, also: {fused: fused-jdb}}
    y-local: {type: jfa, statistics: tied, local: true, factors: y}
  score_norm: {kind: II}
  fusions:
    fusion-2: {inputs: [z-forced, z-local-fused]}
    paper-fusion: {inputs: [z-global, z-forced, z-local, z-local-fused, y-local]}
    final: {type: alias, inputs: [paper-fusion]}
  with_ood:
    systems:
      y-local-ood: {type: jfa, statistics: tied, local: true, factors: y, ood_statistics: ubm}
    fusions:
      y-fusion: {inputs: [y-local, y-local-ood]}
      paper-fusion: {inputs: [z-global, z-forced, z-local, z-local-fused, y-local, y-local-ood]}

# Larcher, Lee, Ma and Li: Imposture classification for text-dependent speaker verification.
passphrase:
  frontend: {kind: mfcc, window_ms: 20, bands: 36, low_hz: 100, high_hz: -100, static_energy: false, second_deltas: 11}
  vad: {threshold: 0.33, margin_ms: 0}
  ubm: {components: 64, by_gender: true}
  protocol: {one_phrase: true}
  systems:
    s: {type: hilam, states: 5, relevance: 8, phrase_relevance: 4, iterations: 2}
  score_norm: {kind: none}
  fusions:
    classes-td: {type: gaussian-classes, inputs: [s-td]}
    classes-dual: {type: gaussian-classes, inputs: [s-td, s-sn]}
    final: {inputs: [s-sn], against: [playback, sly, naive]}
