# The model that `tdsv starter` writes; local/starter.py builds it. It must suit speakers, languages and microphones
# that it has never met, so it keeps only the systems that depend least on them.
base: default.yaml

passphrase:
  with_encoder:
    audio: {rate: 8000}
    speech: {wideband: false}
    # The pooled corpus has its own handsets, and each phrase stands alone.
    protocol: {noisy_train: 0, pool_phrases: false, one_phrase: false}
    frontends: {narrow: null}
    vad: {frontend: null}
    statistics: {fine: null}
    systems:
      {z-fine: null, spectrum: null, encoder-phrase: null, rarity: {type: rarity}, length: {type: length}}
    # How well a phrase repeats differs much between corpora. So the text is judged apart, and adds nothing to the voice.
    fusions:
      voice: {type: logistic, inputs: [encoder, encoder-warp-voice, warp-voice, rarity], shrinkage: 1}
      text:
        type: logistic
        inputs: [warp-text, encoder-warp-text, encoder-warp-voice, encoder]
        against: [playback]
        shrinkage: 0
      classes: {type: independent-classes, inputs: [voice, text]}
      final:
        inputs: [classes, quality-likeness, quality-background, length, quality-masking]
        min_weights: [2, 0.4, 0.12]
        playback: 0.7
        margin: 2  # chosen on the corpora that were left out in turn; see docs/starter.md
