# AudioMNIST (GitHub soerenab/AudioMNIST): 60 speakers, 50 takes of each English digit.
url: https://github.com/soerenab/AudioMNIST/archive/630d7dab4c040882834de6fa21baf9a60372accd.zip
files: "data/{speaker}/{word}_{speaker}_{take}"
words: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
genders: audioMNIST_meta.txt
phrase_length: 3
# Without handsets a speaker's takes share a channel, which then helps to tell speakers apart.
handsets: true
