# Arabic Speech Commands (Ghandoura, Hjabo and Al Dakkak, 2021; CC BY 4.0): 30 speakers, 10 takes of each word.
url: https://github.com/abdulkaderghandoura/arabic-speech-commands-dataset/archive/refs/tags/v1.0.zip
files: "dataset/{word}/{speaker}_NO_{take}"
# The speech is Arabic; the corpus labels it in English.
words: [zero, one, two, three, four, five, six, seven, eight, nine]
phrase_words: [close, disable, enable, next, open, previous, receive, send, start, stop]
# Without handsets a speaker's takes share a channel, which then helps to tell speakers apart.
handsets: true
