# Adjusts what lowdown writes, for terminals.

# A hyphen added to an option's name would look like a part of it.
/^\.TH /a\
.nr HY 0\
.nh\
.ds AD l\
.ad l

# A terminal has no separate font for code.
s/\\fC/\\fB/g
s/\\f\[CB\]/\\fB/g

# A table's spare width goes to its last column, not between the columns.
/^\.TS$/,/\.$/{
  s/ expand / /
  s/\.$/x./
}
s/^\.TE$/.TE\n.sp/

# Examples stand out from the text around them.
/^SYNOPSIS$/,/^\.SH/!{
  s/^\.EX$/.RS 2\n.EX/
  s/^\.EE$/.EE\n.RE/
}
