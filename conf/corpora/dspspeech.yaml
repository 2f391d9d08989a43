# DSPSpeech-20 (GitHub zhongyuchen/DSPSpeech-20; MIT): 34 speakers, 20 takes of 12 Mandarin and 8 English words.
url: https://github.com/zhongyuchen/DSPSpeech-20/archive/0f7d7f0f446c1374a4ebbdceea27b5056cc876d1.zip
files: "speech_data/{speaker}/{speaker}-{word}-{take}"
# It has no digits, so ten words stand in for them: one from each pair that sounds alike.
words: {00: shuzi, 01: yuyin, 03: shibie, 04: zhongguo, 06: bei3jing1, 08: shanghai, 10: fudan, 12: speech, 14: signal, 17: open}
phrase_words:
  {02: yuyan, 05: zonggong, 07: bei4jing3, 09: shanghang, 11: fandian, 13: speaker, 15: process, 16: print, 18: close, 19: project}
# Without handsets a speaker's takes share a channel, which then helps to tell speakers apart.
handsets: true
