# As thesis-en-fr, into German.
base: thesis-en-fr
pair: en-de
