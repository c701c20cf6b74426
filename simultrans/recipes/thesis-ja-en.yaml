# As thesis-en-fr, on the word-segmented text of the Kyoto Free Translation Task.
base: thesis-en-fr
pair: ja-en
corpus: kftt
