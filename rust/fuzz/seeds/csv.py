"""Write small tables into the given folder, as first inputs of the `csv` target."""

from _corpus import write_corpus

TABLES = [
    b"a,b\n1,2\n3,4\n",
    b'a,b\r\n"1,\r\n""",2\r\n,\r\na,b\r\n5,6',
    b'\xef\xbb\xbfsep=;\na; b\n1; "2"\n',
    b'a,b\n1,"open\n2,x\n3,"y"z\n4\n5,6,7\n8,9\n',
    "a\tb\n\xe9\t2\n".encode("utf-16"),
]

if __name__ == "__main__":
    write_corpus(table + bytes([choice]) for table in TABLES for choice in range(4))
