"""Calls methods of kafka-connect-py's client, and prints each result as a line of JSON.

The argument is the server's URL. Standard input has a list of calls, each with a method's name and its arguments.
"""

import json
import sys

from kafka_connect import KafkaConnect


def main() -> None:
    client = KafkaConnect(url=sys.argv[1])
    for method, *arguments in json.load(sys.stdin):
        print(json.dumps(getattr(client, method)(*arguments)))


if __name__ == "__main__":
    main()
