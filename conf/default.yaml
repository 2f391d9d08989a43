# Our best settings, for any corpus. docs/methods.md says what each idea is worth, and docs/settings.md lists every setting.

frontend: {kind: mfcc}

digits:
  # These two keep their mean: the statistics remove the channel's offset instead.
  frontends:
    mel: {kind: plp, bands: 40, cepstra: 22, high_hz: -100, deltas: 1, normalise: none}
    linear: {kind: plp, scale: linear, bands: 64, cepstra: 18, high_hz: -100, deltas: 1, normalise: none}
  ubm: {components: 64}
  protocol: {wrong_prompts: true, warps: [0.9, 1.1]}
  alignments:
    forced: {type: word-hmm, states: 8, gaussians: 4, iterations: 3}
  statistics:
    main: {type: whitened, frontend: main}
    mel: {type: whitened, frontend: mel}
    linear: {type: whitened, frontend: linear}
  systems:
    z-main: &z {type: jfa, statistics: main, relevance: 4, channel_rank: 40, backend: cosine}
    z-mel: {<<: *z, statistics: mel}
    z-linear: {<<: *z, statistics: linear}
    prompt: {type: prompt}
  score_norm: {kind: II, most_tests: 600}
  fusions:
    voice: {inputs: [z-main, z-mel, z-linear], against: [sly]}
    text: {inputs: [prompt], against: [playback]}
    classes: {type: logistic-classes, inputs: [voice, text]}
    final: {type: genuine-ratio, inputs: [classes]}

passphrase:
  frontends:
    fine: {kind: mfcc, window_ms: 40, bands: 64, cepstra: 40, high_hz: -100, deltas: 1}
  ubm: {components: 128}
  protocol: {one_phrase: true, crop: true, warps: [0.9, 1.1]}
  statistics:
    fine: {type: whitened, frontend: fine, posteriors: {type: ubm, temperature: 3}}
  systems:
    z-fine: {type: jfa, statistics: fine, relevance: 4, channel_rank: 30, backend: cosine}
    s: {type: hilam, normalise: false}
  score_norm: {kind: I, most_tests: 600}
  fusions:
    voice: {inputs: [z-fine], against: [sly]}
    text: {inputs: [s-sn], against: [playback]}
    classes: {type: logistic-classes, inputs: [voice, text]}
    final: {type: genuine-ratio, inputs: [classes]}
