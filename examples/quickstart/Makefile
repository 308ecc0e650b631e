# The manual's commands can be tried in this folder. Here the program is called `app`.
CFLAGS = -O2
PREFIX = installed

app: scan.c
	$(CC) $(CFLAGS) scan.c -o app

install: app
	install -D app $(PREFIX)/bin/app

clean:
	rm -f app

.PHONY: install clean
