import sys


def serve(**verbs):
    for line in sys.stdin:
        verb, argument = line.split()
        try:
            print("ok", verbs[verb](argument), flush=True)
        except Exception as error:
            print("error", repr(error), flush=True)
