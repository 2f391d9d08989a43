# Our best settings, for any corpus. docs/methods.md says what each idea is worth; docs/settings.md lists all settings.

audio: {declip: true}
frontend: {kind: mfcc}
speech:
  high_voices: true  # or enrolment would refuse a high voice as sped-up speech
  other_sounds: true

# Generated noise, rooms and microphones. Every part trains on train's copies, and `final` learns from dev's how much
# an impostor gains by sharing the victim's conditions.
protocol: {noisy_train: 0.5, noisy_dev: 24}

# --encoder adds these, and those of the task. Data that is not wideband is still used at 8 kHz.
with_encoder:
  audio: {rate: 16000}
  speech: {wideband: true}
  frontends:
    encoder: {type: encoder}

digits:
  # These keep their mean: the statistics remove the channel's offset instead. Even bands favour the high frequencies.
  frontends:
    mel: {kind: plp, bands: 40, cepstra: 22, high_hz: -100, deltas: 1, normalise: none}
    linear: {kind: plp, scale: linear, bands: 64, cepstra: 18, high_hz: -100, deltas: 1, normalise: none}
    lfcc: {kind: mfcc, scale: linear, bands: 40, cepstra: 24, high_hz: -100, deltas: 1, normalise: none}
  # Other sounds count toward these seconds, and it is the prompt check that rejects extra words.
  speech: {most_seconds_a_word: 5, check_text: true}
  ubm: {components: 64}  # for systems that you add: those below use the alignment
  protocol: {wrong_prompts: true, warps: [0.9, 1.1]}
  alignments:
    forced: {type: word-hmm, states: 8, gaussians: 4, iterations: 2, garbage: {jump_cost: 60, inner_cost: 3}}
  statistics:
    mel: {type: whitened, frontend: mel, posteriors: {type: senones, gaussians: 4, iterations: 2}}
    linear: {type: whitened, frontend: linear}
    lfcc: {type: whitened, frontend: lfcc}
  systems:
    z-mel: &z
      type: jfa
      statistics: mel
      relevance: 4
      channel_rank: 40
      max_channel_rank: 120
      iterations: 3
      backend: weighted-cosine
    z-linear: {<<: *z, statistics: linear}
    z-lfcc: {<<: *z, statistics: lfcc}
    quality: {type: quality, store: false}
    prompt:
      type: prompt
      relevance: 8
      max_norm: 1.4
      prosody: {state_weight: 4, word_weight: 160, level_weight: 85}
      insertion_cost: 160
      omission_bonus: -40  # prosody already tells of a word that was squeezed in
      max_insertions: 4
      store: false  # or train's tests would be extracted too, which nothing reads
  score_norm: {kind: II, most_tests: 600}
  fusions:
    voice: {inputs: [z-mel, z-linear, z-lfcc], against: [sly], shrinkage: 0.05}
    text: {inputs: [prompt], against: [playback]}
    classes: {type: logistic-classes, inputs: [voice, text]}
    final: {type: cautious-ratio, inputs: [classes, quality-masking, quality-background]}
  with_encoder:
    systems:
      encoder: {type: embedding, alignment: forced}
      encoder-words: {type: word-embeddings}
      encoder-prompt: {type: word-sounds}
    fusions:
      voice: {inputs: [z-mel, z-linear, z-lfcc, encoder, encoder-words]}
      text: {inputs: [prompt, encoder-prompt]}

passphrase:
  # The coarse front end says which sound a frame is, and the fine one how it was said.
  # `rounded` and `store` keep the exp directory to a third of the size. A test's factors are used only once.
  frontend: {cepstra: 14, high_hz: -100, deltas: 1, root: 4, rounded: true}
  frontends:
    fine: {kind: mfcc, window_ms: 40, bands: 64, cepstra: 40, low_hz: 60, high_hz: -100, deltas: 1, root: 4, rounded: true}
  vad: {type: foreground, threshold: 0.25, margin_ms: 10}
  ubm: {components: 128, iterations: 2}
  protocol: {wrong_prompts: true, one_phrase: true, crop: true}
  statistics:
    fine:
      type: whitened
      frontend: fine
      shrinkage: 0.5
      posteriors: {type: ubm, temperature: 2, least_posterior: 0.01}
      store: false
  systems:
    warp: {type: warp, frontend: fine, spare_frames: 60, max_stretch: 1.5, store: false}
    z-fine: {type: jfa, statistics: fine, relevance: 4, channel_rank: 30, iterations: 3, backend: cosine, store: false}
    spectrum: {type: spectrum, frontend: fine, store: false}
    quality: {type: quality, likeness: true, store: false}
  score_norm: {kind: none}
  fusions:
    classes: {type: logistic-classes, inputs: [warp-text, warp-voice, z-fine, spectrum], ridge: 0.005}
    voice: {type: genuine-ratio, inputs: [classes], beside: [playback]}
    text: {type: genuine-ratio, inputs: [classes], beside: [sly]}
    final:
      type: cautious-ratio
      inputs: [classes, quality-likeness, quality-masking, quality-background]
      min_weights: [3]
  with_encoder:
    # The VAD tells tones from vowels best in the telephone band.
    frontends:
      narrow: {kind: mfcc, cepstra: 14, high_hz: 3900}
    vad: {frontend: narrow}
    systems:
      encoder: {type: embedding}
      encoder-phrase: {type: embedding, pool_phrases: false}
      encoder-warp: {type: warped-embeddings}
    fusions:
      classes:
        inputs: [warp-text, warp-voice, z-fine, spectrum, encoder, encoder-phrase, encoder-warp-text, encoder-warp-voice]
