<?php

eval('leaf();');